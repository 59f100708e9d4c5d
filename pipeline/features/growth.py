"""What a stream has to add before it can take an event: fields, columns and slots."""

from granulo.models.arrays import NONE, Records
from granulo.pipeline.decoding.places import PASSED_OVER
from granulo.pipeline.decoding.readings import reading_of, scalar_of
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.decoding.words import MOST_COUNT, NAMES, count_words
from granulo.pipeline.errors import over_limit, quoted, too_large
from granulo.pipeline.features import encoder, fields
from granulo.pipeline.features.fields import TYPES
from granulo.pipeline.features.schema import Column, Schema, natural_order, statistics_of
from granulo.pipeline.features.screening import kind_of_new
from granulo.pipeline.inputs.meanings import as_category, is_prose
from granulo.pipeline.settings import ProcessorSettings

# With this many features, of which an event has few, new names are taken for a vocabulary.
LEAST_VOCABULARY, SPARSITY = 256, 4
# Of the categories that fill a feature's slots. Short phrases are read as words and as categories.
PROSE_SHARE, ONLY_TEXT_WORDS = 0.25, 6


class Growth:
    """It holds the fields, columns and slots that one event needs.

    Working them out changes nothing, and raises RefusedError for an event that is past a limit.
    """

    def __init__(
        self,
        schema: Schema,
        settings: ProcessorSettings,
        values: Values,
        position: int,
        verdicts: Records,
        now: int,
    ) -> None:
        self.columns: list[Column] = []
        self.handovers: list[tuple[int, int, str]] = []  # a column, a slot, and its new category
        self._schema, self._settings, self._values = schema, settings, values
        self._kinds: dict[str, int] = {}
        self._wrapped: set[str] = set()  # the names whose values say that they are categories
        self._positions = dict(values.features(position))
        first = values.table.items["first"].item(position)
        found = list(zip(verdicts["outcome"].tolist(), verdicts["kind"].tolist(), strict=True))
        new = [name for name, at in self._positions.items() if found[at - first][0] > encoder.TAKEN]
        if self._is_vocabulary(new):
            new, self._kinds[NAMES] = [], fields.TEXT
            self._read_words(NAMES)
        for name in sorted(new, key=natural_order):
            outcome, kind = found[(at := self._positions[name]) - first]
            if outcome == encoder.NEEDS_SLOT:
                self._find_slot(name, as_category(scalar_of(values.value(at))), now)
            elif outcome == encoder.NEEDS_WORDS:
                self._read_words(name)
            else:
                self._add(name, at, kind if kind in TYPES else None)
        self._check_room()

    def note_fields(self) -> None:
        """One that is no feature is passed over for this event if there is no room to note it."""
        known, most = self._schema.fields, self._settings.limits.features
        others = [name for name, kind in self._kinds.items() if kind not in TYPES]
        for name in others[max(most + len(known.features) - len(known.rows), 0) :]:
            if name not in known.rows:
                self._values.table.values["role"][self._positions[name]] = PASSED_OVER
                del self._kinds[name]
        were_ids = {name for name in self._kinds if known.kind_of(name) == fields.ID}
        settled = were_ids | self._wrapped | self._settings.feature_types.keys()
        known.add(self._kinds)
        for name, kind in self._kinds.items():
            if kind in TYPES and name in settled:
                known.fix_type(name, TYPES[kind])

    def _add(self, name: str, at: int, kind: int | None) -> None:
        value, known = self._values.value(at), self._schema.fields
        if type(value) is dict:
            self._wrapped.add(name)
        if kind is None:
            kind = self._kinds[name] = kind_of_new(name, value, known, self._settings)
        if kind == fields.NUMBER:
            *_, low, high = reading_of(value)
            if max(-low, high) > (most := self._settings.limits.magnitude):
                raise too_large(name, high if high > most else low, most)
        if kind in TYPES and (name, TYPES[kind]) not in self._schema.index:
            self.columns.append(Column(name, TYPES[kind]))

    def _find_slot(self, name: str, category: str, now: int) -> None:
        schema, column = self._schema, self._schema.index[name, "category"]
        if name not in schema.with_statistics:
            names = schema.columns[column].categories
            is_free = self._settings.preset != "paper" and not schema.fields.votes[name].is_fixed
            if is_free and sum(map(is_prose, names)) >= PROSE_SHARE * len(names):
                self._read_words(name)
                if sum(map(count_words, names)) >= ONLY_TEXT_WORDS * len(names):
                    self._kinds[name] = fields.TEXT
                    return
            self.columns += statistics_of(name)
        elif (slot := schema.vocabulary.idle_slot(column, now)) != NONE:
            self.handovers.append((column, slot, category))

    def _read_words(self, name: str) -> None:
        if (name, "text") not in self._schema.index:
            self.columns.append(Column(name, "text"))

    def _is_vocabulary(self, new: list[str]) -> bool:
        known, settings = self._schema.fields, self._settings
        if len(known.features) < max(LEAST_VOCABULARY, SPARSITY * len(self._positions)):
            return False
        values = (self._values.value(self._positions[n]) for n in new if n not in known.rows)
        has_count = any(value in range(1, MOST_COUNT + 1) for value in values)
        return has_count and NAMES not in known.rows and settings.preset != "paper"

    def _check_room(self) -> None:
        known, most = self._schema.fields, self._settings.limits.features
        new = [n for n, kind in self._kinds.items() if kind in TYPES and n not in known.features]
        if len(known.features) + len(new) <= most:
            return
        for name in [name for name in new if known.kind_of(name) == fields.ID]:
            new.remove(name)  # it is no fault of the event's, so it stays out
            self._kinds[name] = fields.TIME
            self.columns = [column for column in self.columns if column.feature != name]
        if new and len(known.features) + len(new) > most:
            problem = f"feature {quoted(min(new))} is one too many for this stream"
            raise over_limit(problem, "features", most)
