"""From a row's cells to its features' values."""

import math
from collections.abc import Callable
from functools import lru_cache

from granulo.pipeline.inputs.events import UNREADABLE, Category, Value
from granulo.pipeline.inputs.meanings import MISSING_NUMBER, is_fraction
from granulo.producers.cells import NUMBER_READERS, as_amount
from granulo.producers.columns import Column, Role


def values_reader(columns: list[Column]) -> Callable[[list[str]], list[Value]]:
    readers = [(column.position, cell_reader(column)) for column in columns]
    return lambda cells: [read(cells[position]) for position, read in readers]


def cell_reader(column: Column) -> Callable[[str], Value]:
    read_number = NUMBER_READERS[column.decimal]

    @lru_cache(maxsize=64)
    def read_category(cell: str) -> Value:
        if column.is_missing(cell):
            return None
        # As plain text, a stream would take these for a measurement, or for a missing value.
        is_marker = column.is_verbatim and cell.lower() in MISSING_NUMBER
        return Category(cell) if is_marker or is_fraction(cell) else cell

    def read_any(cell: str) -> Value:
        if column.is_missing(cell):
            return None
        if (number := read_number(cell)) is not None:
            return number
        amount = as_amount(cell)
        is_comparable = amount is not None and amount.unit in ("", column.unit)
        if amount and is_comparable and (number := read_number(amount.numeral)) is not None:
            return number
        return UNREADABLE if column.role == Role.NUMBER else cell

    def read_quickly(cell: str) -> Value:
        """`float` is quickest, but it also takes `nan`, `inf` and `1_000`."""
        try:
            number = float(cell)
        except ValueError:
            return read_any(cell)
        return number if math.isfinite(number) and "_" not in cell else read_any(cell)

    if column.role == Role.CATEGORY:
        return read_category
    return read_quickly if column.role == Role.NUMBER and column.decimal == "point" else read_any
