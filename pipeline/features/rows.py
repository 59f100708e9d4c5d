"""Rows as bytes, and a batch of them as the models' columns.

A row is float64 cells, one for each feature: its number, its category's code, or NaN if it is
missing. A row from before a feature came is just shorter. An infinite cell may follow, then extra
values, and then an int32 position for each. They hold all of a sparse row, and intervals' high
ends, whose positions are complemented.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Flags, Floats, Ints
from granulo.models.runtime.kernel import brief_entry
from granulo.pipeline.inputs.events import Interval

Row = bytes
Cell = float | Interval

CELL_BYTES = 8
EXTRAS_MARK = math.inf
INT32 = np.dtype(np.int32)
NARROW = 32  # cells; up to here, a sparse row would save too little


def is_sparse(present: int, width: int) -> bool:
    return width > NARROW and 3 * present < 2 * width


def dense_row(cells: Sequence[Cell]) -> Row:
    plain = list(cells)
    highs, places = _take_high_ends(plain, range(len(plain)))
    return _pack([*plain, EXTRAS_MARK, *highs] if highs else plain, places)


def sparse_row(cells: Sequence[Cell], positions: Iterable[int]) -> Row:
    """`math.nan` itself marks a missing cell."""
    is_present = [cell is not math.nan for cell in cells]
    values, places = list(compress(cells, is_present)), list(compress(positions, is_present))
    highs, high_places = _take_high_ends(values, places)
    return _pack([EXTRAS_MARK, *values, *highs], places + high_places)


def moved_row(row: Row, targets: Sequence[int | None], width: int) -> Row:
    """With each cell at its target in a row of that width, or else left out."""
    cells = {to: cell for at, cell in _cells(row).items() if (to := targets[at]) is not None}
    if is_sparse(len(cells), width):
        return sparse_row(list(cells.values()), cells)
    return dense_row([cells.get(position, math.nan) for position in range(width)])


def is_same_row(one: Row, other: Row) -> bool:
    """The stream may have gained features between the two."""
    if len(one) == len(other):
        return one == other
    return _cells(one) == _cells(other)


def _cells(row: Row) -> dict[int, Cell]:
    """Those that are not missing, by position."""
    numbers: list[float] = np.frombuffer(row).tolist()
    mark = numbers.index(EXTRAS_MARK) if EXTRAS_MARK in numbers else len(numbers)
    extras = max(2 * (len(numbers) - mark - 1) // 3, 0)
    positions = memoryview(row).cast("i")[2 * (mark + 1 + extras) :][:extras]
    cells: dict[int, Cell] = {}
    for position, value in (
        *enumerate(numbers[:mark]),
        *zip(positions, numbers[mark + 1 :], strict=False),
    ):
        if not math.isnan(value):
            low = cells.get(position := max(position, ~position))
            cells[position] = Interval(low, value) if isinstance(low, float) else value
    return cells


def _take_high_ends(cells: list[Cell], positions: Sequence[int]) -> tuple[list[Cell], list[int]]:
    """Leaves the low end in each interval's place."""
    highs: list[Cell] = []
    places = []
    for i, cell in enumerate(cells):
        if type(cell) is not float and isinstance(cell, Interval):
            cells[i] = cell.low
            highs.append(cell.high)
            places.append(~positions[i])
    return highs, places


def _pack(cells: list[Cell], positions: list[int]) -> Row:
    return _packer(len(cells), len(positions))(*cells, *positions)


@lru_cache(maxsize=256)
def _packer(cells: int, positions: int) -> Callable[..., Row]:
    return struct.Struct(f"{cells}d{positions}i0d").pack  # 0d pads it to a whole cell


class Spread(NamedTuple):
    """Rows as the models and the alarms read them."""

    low: Floats  # these two are row by column
    high: Floats
    is_empty: Flags  # every feature is missing. A stream that has no features has none to miss
    sizes: Ints  # working space

    @classmethod
    def blank(cls, rows: int, columns: int) -> "Spread":
        low, high = np.empty((2, rows, columns))
        return cls(low, high, np.empty(rows, np.bool_), np.empty(rows, np.int64))


def spread(rows: Sequence[Row], columns: Ints, into: Spread) -> bool:
    """`columns` has each cell's. Returns whether they have intervals."""
    joined = b"".join(rows)
    into.sizes[:] = list(map(len, rows))
    return _spread(np.frombuffer(joined), np.frombuffer(joined, INT32), columns, into)


@brief_entry
def _spread(cells: Floats, halves: NDArray[np.int32], columns: Ints, into: Spread) -> bool:
    end, has_intervals = 0, False
    for row, size in enumerate(into.sizes):
        start = mark = end
        end += size // CELL_BYTES
        while mark < end and cells[mark] != EXTRAS_MARK:
            mark += 1
        low, high = into.low[row], into.high[row]
        low[:], high[:] = np.nan, np.nan
        for position in range(min(len(columns), mark - start)):
            low[columns[position]] = high[columns[position]] = cells[start + position]
        extras = 2 * (end - mark - 1) // 3
        for i in range(extras):
            position, cell = halves[2 * (mark + 1 + extras) + i], cells[mark + 1 + i]
            if 0 <= position < len(columns):
                low[columns[position]] = high[columns[position]] = cell
            elif 0 <= ~position < len(columns):
                high[columns[~position]], has_intervals = cell, True
        into.is_empty[row] = len(columns) > 0
        for column in columns:
            into.is_empty[row] &= np.isnan(low[column])
    return has_intervals
