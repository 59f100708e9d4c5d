"""Categories for the models that know only numbers: a 0-or-1 column for each slot."""

from collections.abc import Callable
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from granulo.models.arrays import NONE, Batch, Columns, Decisions, Flags, Floats, Ints, Rule
from granulo.models.model import Learner
from granulo.models.outliers.normality import ClassScores
from granulo.models.preprocessing import Preprocessor
from granulo.models.scale import blurred
from granulo.models.settings import LearnerSettings
from granulo.models.state import Arrays, StoredState, nest
from granulo.models.store import GranuleCounts
from granulo.pipeline.features.schema import CLASS_STATISTICS, Column, Schema, natural_order

Place = tuple[int, int]  # a column of the stream's, and a slot or NONE


class OneHot:
    """It holds a learner with columns of its own, and their scale and class profiles.

    Each column is opened just before the first row that can have it, so no result depends on
    batches, and a new category never has to stop one.
    """

    def __init__(self, learner: Learner, settings: LearnerSettings, schema: Schema) -> None:
        self._learner, self._settings, self._schema = learner, settings, schema
        self._preprocessor = Preprocessor()
        self._sources, self._slots = np.empty((2, 0), np.int64)  # by own column
        self._followed = 0, 0, 0  # the stream's columns, categories and classes that it has

    def process(self, batch: Batch, now: Ints, is_preview: bool) -> tuple[Decisions, ClassScores]:
        """`now` has the number of the latest event, by row. A preview opens no column."""
        parts, start = [], 0
        for row, places in [] if is_preview else self._openings(now, batch.classes):
            if row > start:
                parts.append(self._process(batch, slice(start, row)))
            self._open(places)
            start = row
        parts.append(self._process(batch, slice(start, None)))
        if len(parts) == 1:
            return parts[0]
        decisions, scores = (map(np.concatenate, zip(*each)) for each in zip(*parts))  # noqa: B905
        return Decisions(*decisions), ClassScores(*scores)

    def forget_category(self, column: int, slot: int) -> None:
        if len(own := np.flatnonzero((self._sources == column) & (self._slots == slot))):
            self._start_afresh(own)

    def drop_events(
        self, column: int, match: Callable[[Floats], Flags], slots: list[int] | None
    ) -> int:
        """A box with a matching corner loses that column. A category goes with its slot."""
        count = 0
        for own in np.flatnonzero((self._sources == column) & (self._slots == NONE)).tolist():
            self._preprocessor.drop_numbers(own, match)
            for corners in self._learner.boxes():
                goes = np.any([match(corner[own]) for corner in corners], axis=0)
                for corner in corners:
                    corner[own, goes] = np.nan
                count += int(goes.sum())
        return count

    def make_shareable(self, private: list[int]) -> None:
        """Most corners are events' own values, so all are rounded."""
        self._preprocessor.blur([])
        if len(own := np.flatnonzero(np.isin(self._sources, private))):
            self._start_afresh(own)
        span, numbers = self._preprocessor.span, self._slots == NONE
        for corner in chain.from_iterable(self._learner.boxes()):
            corner[numbers] = blurred(corner[numbers], span[numbers, None])

    def rules(self) -> list[Rule]:
        """Returns them in the stream's columns."""
        return list(map(self._folded, self._learner.rules()))

    def counts(self) -> GranuleCounts:
        return self._learner.counts()

    def most_bytes(self, columns: list[Column], classes: int) -> int:
        """This allows for every slot, since a new category is never refused."""
        budget = self._schema.vocabulary.budget
        width = sum(
            max(budget, len(column.categories)) if column.is_category or column.is_class else 1
            for column in columns
        )
        parts = self._learner, self._preprocessor
        return 16 * width + sum(part.most_bytes(width, classes) for part in parts)

    def state(self) -> Arrays:
        own = {"one_hot.sources": self._sources, "one_hot.slots": self._slots}
        return self._learner.state() | own | nest("preprocessor", self._preprocessor.state())

    def restore(self, stored: StoredState) -> None:
        like = np.empty(stored.length("one_hot.sources"), np.int64)
        sources = stored.array("one_hot.sources", like, range(len(self._schema.columns)))
        slots = stored.array("one_hot.slots", like, range(NONE, 2**31))
        places = list(zip(sources.tolist(), slots.tolist(), strict=True))
        wanted = self._wanted(max(stored.classes, slots.max(initial=0) + 1))
        # A category's column stays when its slot is freed. Slots are taken in order.
        is_sound = all(
            (at, slot) in wanted
            or (self._schema.columns[at].is_category and slot in range(len(places)))
            for at, slot in places
        )
        stored.require(is_sound, "one_hot.slots", "has one that the stream lacks")
        if places:
            self._open(places)
        self._preprocessor.restore(stored.nested("preprocessor"))
        self._learner.restore(stored)

    def _wanted(self, classes: int) -> dict[Place, int]:
        """Returns all its columns, each with the event from which it can have a value."""
        vocabulary, wanted = self._schema.vocabulary, dict[Place, int]()
        for index, column in enumerate(self._schema.columns):
            is_optional = column.derived in (*CLASS_STATISTICS, "aggregate")
            if (
                column.is_candidate
                or column.is_text
                or (is_optional and not self._settings.derived_features)
            ):
                continue  # even a column that is always missing counts in a mean over columns
            if column.is_category:
                row = vocabulary.row[index]
                times = vocabulary.taken_at[row, : vocabulary.held[row]].tolist()
                wanted |= {(index, slot): time for slot, time in enumerate(times)}
            else:
                slots = range(classes) if column.is_class else [NONE]
                wanted |= {(index, slot): 0 for slot in slots}
        return wanted

    def _openings(self, now: Ints, classes: int) -> list[tuple[int, list[Place]]]:
        """Returns the columns to open before each row, in order."""
        columns, vocabulary = self._schema.columns, self._schema.vocabulary
        present = len(columns), sum(vocabulary.held.tolist()), min(classes, vocabulary.budget)
        if present == self._followed:
            return []
        wanted = self._wanted(present[2])
        new = wanted.keys() - set(zip(self._sources.tolist(), self._slots.tolist(), strict=True))
        due = sorted(
            (int(now.searchsorted(wanted[at])), column.is_time, natural_order(column.feature), at)
            for at in new
            for column in [columns[at[0]]]
        )
        if not due or due[-1][0] < len(now):
            self._followed = present
        by_row = groupby(due, itemgetter(0))
        return [(row, [one[-1] for one in ones]) for row, ones in by_row if row < len(now)]

    def _open(self, places: list[Place]) -> None:
        (sources, slots), start = np.transpose(places), len(self._slots)
        self._sources = np.append(self._sources, sources)
        self._slots = np.append(self._slots, slots)
        self._start_afresh(np.arange(start, len(self._slots)))

    def _start_afresh(self, own: Ints) -> None:
        derived = [self._schema.columns[source].derived for source in self._sources[own].tolist()]
        columns = Columns.numbers(own)._replace(
            indicator=self._slots[own] != NONE, derived=np.array(derived, np.bool_)
        )
        self._preprocessor.open_columns(columns)
        self._learner.open_columns(columns)

    def _process(self, batch: Batch, rows: slice) -> tuple[Decisions, ClassScores]:
        low = self._expanded(batch.low[rows])
        high = low if batch.high is batch.low else self._expanded(batch.high[rows])
        own = Batch(low, high, batch.labels[rows], batch.classes, batch.replaced[rows])
        scaled, scores = self._preprocessor.process(own)
        return self._learner.process(self._preprocessor.view(scaled, self._settings)), scores

    def _expanded(self, values: Floats) -> Floats:
        own = values.take(self._sources, axis=1)
        if self._preprocessor.has_only_numbers:
            return own
        return np.where((self._slots == NONE) | np.isnan(own), own, own == self._slots)

    def _folded(self, rule: Rule) -> Rule:
        is_number, categories = self._slots == NONE, dict[int, list[int]]()
        corners = np.full((4, len(self._schema.columns)), np.nan)
        corners[:, self._sources[is_number]] = np.array(rule[3:7])[:, is_number]
        for own in np.flatnonzero(~is_number & ~np.isnan(rule.core_low)).tolist():
            slots = categories.setdefault(int(self._sources[own]), [])
            if rule.support_high[own] >= 0.5:
                slots.append(int(self._slots[own]))
        return Rule._make((*rule[:3], *corners, categories))
