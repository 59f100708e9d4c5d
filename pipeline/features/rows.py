"""Events as rows with a cell for each feature, and a batch of rows as the models' columns."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import astuple

from granulo.models.arrays import Flags, Floats, Ints
from granulo.models.kernel import kernel
from granulo.pipeline.decoding.events import Features
from granulo.pipeline.decoding.usual_events import UsualReader
from granulo.pipeline.features.schema import Column, Feature
from granulo.pipeline.features.values import Interval, Values

NO_COLUMN = -1
# A row has every column, however few its event names, so short events could make a vast batch.
MOST_CELLS = 2**16

Cell = float | Interval | None  # a category's cell holds the index of its column, or NO_COLUMN
Row = Sequence[Cell]


class Layout:
    """It holds until the stream gains a feature or a column. No result depends on its order."""

    def __init__(
        self, features: dict[str, Feature], columns: list[Column], usual: UsualReader | None = None
    ) -> None:
        self._features = features
        self._categories = [column.category or "" for column in columns]
        self.most_rows = MOST_CELLS // max(len(features), len(columns), 1)
        self.usual = usual
        self._categorical = [
            (i, f) for i, f in enumerate(features.values()) if f.type == "category"
        ]
        self.has_categories = bool(self._categorical)
        positions = {name: position for position, name in enumerate(features)}
        self._cell_of: Ints = np.array([positions[column.feature] for column in columns], np.int64)
        self._is_indicator: Flags = np.array(list(map(bool, self._categories)), np.bool_)

    def encode(self, values: Values) -> Row:
        """A category without a column is "none of these"."""
        cells: list[Any] = list(map(values.get, self._features))
        for position, feature in self._categorical:
            if cells[position] is not None:
                cells[position] = feature.columns.get(cells[position], NO_COLUMN)
        return cells

    def usual_row(self, features: Features) -> Row | None:
        """What `encode` would give, if these features hold nothing new or untidy."""
        checked = self.usual and self.usual.check(features)
        return None if checked is None else self.checked_row(checked)

    def checked_row(self, checked: Any) -> Row | None:
        """From features that `usual` has checked. None if a category has no column."""
        row: tuple[Any, ...] = checked if type(checked) is tuple else astuple(checked)
        if not self._categorical:
            return row
        cells = list(row)
        for position, feature in self._categorical:
            if (value := cells[position]) is not None:
                index = feature.columns.get(value if type(value) is str else str(value).lower())
                if index is None:
                    return None
                cells[position] = index
        return cells

    def note_use(self, row: Row, now: int) -> int:
        """Mark the row's categories as in use. Returns how many of them have no column."""
        unplaced = 0
        for position, feature in self._categorical:
            index: Any = row[position]
            if index == NO_COLUMN:
                unplaced += 1
            elif index is not None:
                feature.used_at[self._categories[index]] = now
        return unplaced

    def ends(self, rows: list[Row]) -> tuple[Floats, Floats]:
        """The low and the high end of each column, for each row."""
        count = len(rows) * len(self._features)
        try:
            low = self._spread(np.fromiter(chain.from_iterable(rows), np.float64, count), len(rows))
        except TypeError:  # an interval; looking for one first would cost as much as converting
            cells = list(chain.from_iterable(rows))
            lows = [cell.low if isinstance(cell, Interval) else cell for cell in cells]
            highs = [cell.high if isinstance(cell, Interval) else cell for cell in cells]
            low, high = (self._spread(np.array(c, np.float64), len(rows)) for c in (lows, highs))
            return low, high
        return low, low

    def _spread(self, cells: Floats, rows: int) -> Floats:
        table = np.empty((rows, len(self._cell_of)))
        _spread(cells.reshape(rows, len(self._features)), self._cell_of, self._is_indicator, table)
        return table


@kernel
def _spread(cells: Floats, cell_of: Ints, is_indicator: Flags, table: Floats) -> None:
    for row in range(len(table)):
        for column, position in enumerate(cell_of):
            cell = cells[row, position]
            if is_indicator[column] and not np.isnan(cell):
                cell = 1.0 if cell == column else 0.0
            table[row, column] = cell
