"""Rows as bytes, and a batch of them as the models' columns.

A row is float64 cells, one for each feature: its number, its category's code, or NaN if it is
missing. A row from before a feature came is just shorter. After an infinite cell there may be
triples of a position, a low end and a high end, which hold intervals, and sparse rows' values.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.models.kernel import entry
from granulo.pipeline.decoding.events import Interval

Row = bytes
Cell = float | Interval

NO_CODE = 0  # of a number's column; in a row, a category that has no column
CELL_BYTES = 8
TRIPLES_MARK = math.inf
MISSING_CELL = struct.pack("d", math.nan)


class ColumnMap(NamedTuple):
    cell: Ints  # that each column reads
    code: Floats  # for which it is 1
    cells: int  # in a whole row


def pack_row(cells: Sequence[Cell]) -> Row:
    plain: list[Any] = [*cells, TRIPLES_MARK]
    for position, cell in enumerate(cells):
        if type(cell) is not float and isinstance(cell, Interval):
            plain[position] = math.nan
            plain += position, cell.low, cell.high
    if len(plain) == len(cells) + 1:
        plain.pop()
    return struct.pack(f"{len(plain)}d", *plain)


def compact_row(row: Row) -> Row:
    """The same row, as triples alone if that is shorter."""
    if row.count(MISSING_CELL) * CELL_BYTES < 0.7 * len(row):
        return row
    cells = np.frombuffer(row)
    plain = np.append(cells, TRIPLES_MARK).tolist().index(TRIPLES_MARK)
    positions = np.flatnonzero(~np.isnan(cells[:plain]))
    triples = np.column_stack([positions, cells[positions], cells[positions]])
    return np.concatenate([[TRIPLES_MARK], triples.ravel(), cells[plain + 1 :]]).tobytes()


def to_columns(rows: Sequence[Row], columns: ColumnMap) -> tuple[Floats, Floats]:
    """The low and the high end of each column, for each row."""
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    ends, work = np.empty((2, len(rows), len(columns.cell))), np.empty((2, columns.cells))
    cells, low = np.frombuffer(b"".join(rows)), ends[0]
    has_triples = _spread(cells, sizes, columns.cell, columns.code, work, ends)
    return low, ends[1] if has_triples else low  # one array for both spares the models some work


@entry
def _spread(
    cells: Floats, sizes: Ints, cell_of: Ints, codes: Floats, work: Floats, ends: Floats
) -> bool:
    start, width, has_triples = 0, work.shape[1], False
    for row, size in enumerate(sizes):
        own, plain = cells[start : start + size // CELL_BYTES], 0
        start += len(own)
        while plain < len(own) and own[plain] != TRIPLES_MARK:
            plain += 1
        for position in range(width):
            work[0, position] = work[1, position] = own[position] if position < plain else np.nan
        for at in range(plain + 1, len(own) - 2, 3):
            has_triples = True
            if 0 <= own[at] < width:
                work[0, int(own[at])], work[1, int(own[at])] = own[at + 1], own[at + 2]
        for column, position in enumerate(cell_of):
            low, high = work[0, position], work[1, position]
            if codes[column] != NO_CODE and not np.isnan(low):
                low = high = 1.0 if low == codes[column] else 0.0
            ends[0, row, column], ends[1, row, column] = low, high
    return has_triples
