"""Filling in the derived columns: the hour and weekday, and the categories' statistics.

They are taken when an event is predicted, and wait with it for its label. Taken when the label
comes, the statistics would be fresher than any that a prediction can have.
"""

from typing import NamedTuple

import numpy as np

from granulo.models import category_statistics as statistics
from granulo.models.arrays import NONE, Batch, Floats, Ints, Singles
from granulo.models.category_statistics import LEAST_SLOTS, MOST_LOAD, SLOT, CategoryTable
from granulo.models.runtime.kernel import brief_entry
from granulo.models.state import Arrays, StoredState
from granulo.pipeline.features.schema import STATISTICS, TIME_PARTS, Column, Derivation

HOUR, DAY = 3600, 86_400
FIRST_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0 here


class Places(NamedTuple):
    columns: Ints  # of all the derived values, in order
    hour: int  # its position among them, with the weekday next; or NONE
    rates: Ints  # the positions at which each feature's statistics start


class DerivedFeatures:
    def __init__(self, budget: int) -> None:
        self.places = Places(np.empty(0, np.int64), NONE, np.empty(0, np.int64))
        self.table = CategoryTable.empty()
        self._budget = budget

    def __len__(self) -> int:
        return len(self.places.columns)

    def follow(self, columns: list[Column]) -> None:
        derived = {index: column.derived for index, column in enumerate(columns) if column.derived}
        kinds = list(derived.values())
        if not all(_is_whole(kinds, group) for group in (TIME_PARTS, STATISTICS)):
            raise ValueError("some derived columns are missing")
        rates = np.flatnonzero([kind == "rate" for kind in kinds])
        hour = kinds.index("hour") if "hour" in kinds else NONE
        self.places = Places(np.array(list(derived), np.int64), hour, rates)
        if len(rates) and not self.table.slots.size:
            self.table = self.table.doubled()

    def fill(
        self,
        batch: Batch,
        times: Floats,
        origin: Ints,
        values: Singles,
        horizon: int,
    ) -> None:
        """Into the batch, and into `values`, which has those of events from earlier batches."""
        row, most_slots = 0, self._most_slots(horizon)
        rows = batch, times, origin, values
        while True:
            can_grow = 0 < self.table.slots.size <= most_slots // 2
            most_held = MOST_LOAD * self.table.slots.size if can_grow else np.inf
            row = _until_full(self.places, self.table, most_held, *rows, row)
            if row == NONE:
                return
            self.table = self.table.doubled()

    def history_bytes(self, horizon: int) -> int:
        return SLOT.itemsize * max(self._most_slots(horizon), self.table.slots.size)

    def state(self) -> Arrays:
        return self.table.state()

    def restore(self, stored: StoredState) -> None:
        self.table = self.table.restored(stored)
        stored.require(
            bool(self.table.slots.size or not len(self.places.rates)), "slots", "is empty"
        )

    def _most_slots(self, horizon: int) -> int:
        features = len(self.places.rates)
        return max(min(4 * horizon * features, self._budget), LEAST_SLOTS) if features else 0


def _is_whole(kinds: list[Derivation], group: tuple[Derivation, ...]) -> bool:
    """The kernel fills in a group's columns from its first one's position on."""
    starts = (position for position, kind in enumerate(kinds) if kind == group[0])
    return all(tuple(kinds[start : start + len(group)]) == group for start in starts)


@brief_entry
def _until_full(
    places: Places,
    table: CategoryTable,
    most_held: float,
    batch: Batch,
    times: Floats,
    origin: Ints,
    values: Singles,
    start: int,
) -> int:
    """Returns the row before which the table has to grow, or NONE."""
    for row in range(start, len(batch.labels)):
        if table.totals.held > most_held:
            return row
        own, label, is_new = values[row], batch.labels[row], origin[row] == NONE
        for position in range(len(own)):
            own[position] = np.nan if is_new else values[origin[row], position]
        if is_new and places.hour != NONE:
            own[places.hour] = times[row] % DAY // HOUR
            own[places.hour + 1] = (times[row] // DAY + FIRST_WEEKDAY) % 7 + 1
        replaced = batch.replaced[row]
        for position in places.rates:
            code = batch.low[row, places.columns[position]]  # the column has come with it
            if not np.isnan(code):
                key = statistics.key_of(code, position)
                if is_new:
                    statistics.describe(table, key, own[position:])
                if replaced != NONE:
                    statistics.correct(table, key, label, replaced)
                elif label >= 0:
                    statistics.learn(table, key, label)
        if label >= 0:  # only now, or the statistics would give the event's own label away
            statistics.follow_mean(table.totals, label, replaced)
        for position, column in enumerate(places.columns):
            batch.low[row, column] = batch.high[row, column] = own[position]
    return NONE
