"""From a row's cells to its features' values."""

import math
from collections.abc import Callable
from functools import lru_cache

from granulo.pipeline.decoding.events import UNREADABLE, Category, Value
from granulo.pipeline.decoding.text import is_fraction
from granulo.producers.cells import NUMBER_READERS
from granulo.producers.columns import Column, Role


def values_reader(columns: list[Column]) -> Callable[[list[str]], list[Value]]:
    readers = [(column.position, _cell_reader(column)) for column in columns]
    return lambda cells: [read(cells[position]) for position, read in readers]


def _cell_reader(column: Column) -> Callable[[str], Value]:
    read_number = NUMBER_READERS[column.decimal]

    @lru_cache(maxsize=64)
    def read_category(cell: str) -> Value:
        if column.is_missing(cell):
            return None
        return Category(cell) if is_fraction(cell) else cell

    def read_any(cell: str) -> Value:
        if column.is_missing(cell):
            return None
        if (number := read_number(cell)) is not None:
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
