"""Turning rows into what the models read: categories' slots, and the derived columns.

Those are the hour, the weekday, the categories' statistics and the entities' histories. They are
taken when an event is predicted, and wait with it for its label. Taken when the label comes, they
would be fresher than any that a prediction can have.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from granulo.models import category_statistics as statistics
from granulo.models.arrays import NONE, WITHHELD, Batch, Flags, Floats, Ints, Singles
from granulo.models.category_statistics import LEAST_SLOTS, MOST_LOAD, CategoryTable, keys_of
from granulo.models.entities.following import Histories, Visit, follow
from granulo.models.runtime.kernel import brief_entry, inlined
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, nest
from granulo.pipeline.features.categories import Vocabulary, find_slot, has_free_slot
from granulo.pipeline.features.histories import EntityHistories
from granulo.pipeline.features.schema import (
    CLASS_STATISTICS,
    STATISTICS,
    TIME_PARTS,
    Derivation,
    Schema,
)

HOUR, DAY = 3600, 86_400
FIRST_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0 here


class RowContext(NamedTuple):
    """What goes with each row of a batch."""

    times: Floats
    source: Ints  # the row with the derived values of an event that has come before; else NONE
    now: Ints  # the number of the latest event that had been encoded when the row was added
    sent_at: Ints
    counts: Flags  # it is a new event, and neither a preview nor a retry
    heard: Ints  # these two are as in the join's rows
    unheard: Ints
    derived: Singles  # filled in for the new events
    sent: Floats  # filled in, by column: each number's middle and each category's code


class Places(NamedTuple):
    """Where things are. A position counts only the derived columns."""

    categories: Ints  # these three are columns
    texts: Ints
    derived: Ints
    hour: int  # its position, with the weekday next; or NONE
    goes_by_records: bool  # an aggregate needs a time, and only the records' timestamps give one
    statistics: Ints  # by feature: its column, its rate's position, and its usual class's or NONE


class Parts(NamedTuple):
    places: Places
    vocabulary: Vocabulary
    table: CategoryTable
    histories: Histories


class DerivedFeatures:
    """It holds the entities' histories, and the statistics of at most `budget` categories."""

    def __init__(self, schema: Schema, budget: int) -> None:
        self.table = CategoryTable.empty()
        self.entities = EntityHistories(schema)
        self._schema, self._budget = schema, budget
        self.follow_schema(lambda _: NONE)

    def __len__(self) -> int:
        return len(self._places.derived)

    def follow_schema(self, class_of: Callable[[str | None], int]) -> None:
        """Call this when columns have been opened or retired, or a class has been added."""
        schema = self._schema
        self.entities.follow_schema(class_of)
        derived = {index: column for index, column in enumerate(schema.columns) if column.derived}
        kinds = [column.derived for column in derived.values()]
        if not all(_is_whole(kinds, group) for group in (TIME_PARTS, STATISTICS, CLASS_STATISTICS)):
            raise ValueError("some derived columns are missing")
        at = {(c.feature, c.derived): position for position, c in enumerate(derived.values())}
        features = [
            (schema.index[name, "category"], position, at.get((name, "usual_class"), NONE))
            for (name, kind), position in at.items()
            if kind == "rate"
        ]
        self._places = Places(
            np.flatnonzero(schema.vocabulary.row != NONE),
            schema.texts,
            np.array(list(derived), np.int64),
            kinds.index("hour") if "hour" in kinds else NONE,
            not schema.has_time and bool(self.entities.kernel.recipes["by_time"].any()),
            np.array(features, np.int64).reshape(-1, 3),
        )
        table = self.table.with_leaders() if "usual_class" in kinds else self.table
        self._set_table(table.doubled() if features and not table.slots.size else table)

    def fill(self, batch: Batch, rows: RowContext, horizon: int) -> None:
        """The batch comes with codes, and is left with slots. The table learns its labels."""
        if len(self._places.statistics) and batch.classes > len(self.table.counts):
            self._set_table(self.table.with_classes(batch.classes))
        if self.entities.make_room(len(batch.labels)):
            self._set_table(self.table)
        row, most_slots = 0, self._most_slots(horizon)
        while True:
            can_grow = 0 < self.table.slots.size <= most_slots // 2
            most_held = MOST_LOAD * self.table.slots.size if can_grow else np.inf
            if (row := _until_full(self._parts, most_held, batch, rows, row)) == NONE:
                return
            self._set_table(self.table.doubled())

    def grow_entities(self, slots: Ints, events: int) -> None:
        self.entities.grow(slots, events)
        self._set_table(self.table)

    def erase(self, column: int, codes: Floats) -> None:
        """Drop the statistics and the histories of these categories."""
        self.entities.erase(self._schema.columns[column].feature, codes)
        for own, position, _ in self._places.statistics.tolist():
            if own == column:
                self.table.erase(keys_of(codes, position))

    def clear(self, private: list[int]) -> None:
        """Drop all the histories, and the statistics of these columns.

        A key doesn't tell its column, so of the others' only those that have a slot can be kept.
        """
        self.entities.clear()
        features, own = self._places.statistics.tolist(), self._schema.vocabulary
        if any(column in private for column, _, _ in features):
            kept = [keys_of(own.codes_of(column), position) for column, position, _ in features]
            self.table.erase(np.setdiff1d(self.table.slots["key"], np.concatenate([[0], *kept])))
        self._set_table(self.table)

    def history_bytes(self, horizon: int) -> int:
        return self.table.slot_bytes * max(self._most_slots(horizon), self.table.slots.size)

    def state(self) -> Arrays:
        return self.table.state() | nest("entities", self.entities.state())

    def restore(self, stored: StoredState) -> None:
        self.entities.restore(stored.nested("entities"))
        self._set_table(self.table.restored(stored))
        is_sound = bool(self.table.slots.size or not len(self._places.statistics))
        stored.require(is_sound, "slots", "is empty")

    def _set_table(self, table: CategoryTable) -> None:
        parts = Parts(self._places, self._schema.vocabulary, table, self.entities.kernel)
        self.table, self._parts = table, Pinned(parts)

    def _most_slots(self, horizon: int) -> int:
        features = len(self._places.statistics)
        return max(min(4 * horizon * features, self._budget), LEAST_SLOTS) if features else 0


def _is_whole(kinds: list[Derivation | None], group: tuple[Derivation, ...]) -> bool:
    """The kernel fills in a group's columns from its first one's position on."""
    starts = (position for position, kind in enumerate(kinds) if kind == group[0])
    return all(tuple(kinds[start : start + len(group)]) == group for start in starts)


@brief_entry
def _until_full(
    parts: Pinned[Parts], most_held: float, batch: Batch, rows: RowContext, start: int
) -> int:
    """Returns the row before which the table has to grow, or NONE."""
    places, vocabulary, table, histories = parts.value
    for row in range(start, len(batch.labels)):
        if table.totals.held > most_held and batch.labels[row] >= 0:  # so never for a preview
            return row
        low, high, sent, own = batch.low[row], batch.high[row], rows.sent[row], rows.derived[row]
        label, source = batch.labels[row], rows.source[row]
        for column in range(len(sent)):
            sent[column] = (low[column] + high[column]) / 2
        for column in places.categories:
            if not np.isnan(sent[column]):
                slot = _slot(vocabulary, column, sent[column], rows.now[row], label == WITHHELD)
                low[column] = high[column] = slot
        for column in places.texts:  # only the alarms see the count of words
            low[column] = high[column] = np.nan
            sent[column] = np.nan if sent[column] == NONE else sent[column]
        for position in range(len(own)):
            own[position] = np.nan if source == NONE else rows.derived[source, position]
        if source == NONE and places.hour != NONE:
            own[places.hour] = rows.times[row] % DAY // HOUR
            own[places.hour + 1] = (rows.times[row] // DAY + FIRST_WEEKDAY) % 7 + 1
        if len(places.statistics):
            _follow_statistics(places, table, sent, own, source == NONE, label, batch.replaced[row])
        if len(histories.lookups):
            time = rows.sent_at[row] / 1000 if places.goes_by_records else rows.times[row]
            time = time if source == NONE else np.nan
            event = row, rows.now[row], time, source, rows.counts[row]
            follow(histories, Visit(*event, rows.heard[row], rows.unheard[row]), sent, own)
        for position, column in enumerate(places.derived):
            low[column] = high[column] = own[position]
    return NONE


@inlined
def _slot(vocabulary: Vocabulary, column: int, code: float, now: int, may_preview: bool) -> int:
    """Returns the code's slot at that time. A preview gets the one that it would have taken."""
    row, slot = vocabulary.row[column], find_slot(vocabulary, column, code)
    if slot != NONE:
        return slot if vocabulary.taken_at[row, slot] <= now else NONE
    return int(vocabulary.held[row]) if may_preview and has_free_slot(vocabulary, column) else NONE


@inlined
def _follow_statistics(
    places: Places,
    table: CategoryTable,
    sent: Floats,
    own: Singles,
    is_new: bool,
    label: int,
    replaced: int,
) -> None:
    for feature in range(len(places.statistics)):
        column, rate, usual_class = places.statistics[feature]
        if not np.isnan(sent[column]):
            key = statistics.key_of(sent[column], rate)
            if is_new:
                statistics.describe(table, key, own, rate, usual_class)
            if replaced != NONE and label >= 0:
                statistics.correct(table, key, label, replaced)
            elif label >= 0:
                statistics.learn(table, key, label)
    if label >= 0:  # only now, or the statistics would give the event's own label away
        statistics.count_label(table, label, replaced)
