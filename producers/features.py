"""From a row's cells to its features."""

import math
from collections.abc import Callable

from granulo.producers.cells import NUMBER_READERS
from granulo.producers.columns import Column, Role

Value = float | str | None
Features = dict[str, Value]


def features_reader(columns: list[Column]) -> Callable[[list[str]], Features]:
    """The reader raises ValueError, naming the column, for text in place of a number."""
    readers = [(column.name, column.position, _cell_reader(column)) for column in columns]
    return lambda cells: {name: read(cells[position]) for name, position, read in readers}


def _cell_reader(column: Column) -> Callable[[str], Value]:
    read_number = NUMBER_READERS[column.decimal]

    def read_any(cell: str) -> Value:
        if column.is_missing(cell):
            return None
        number = None if column.role == Role.CATEGORY else read_number(cell)
        if number is None and column.role == Role.NUMBER:
            raise ValueError(f"column {column.name!r} holds {cell[:40]!r}, not a finite number")
        return cell if number is None else number

    def read_quickly(cell: str) -> Value:
        """`float` is quickest, but it also takes `nan`, `inf` and `1_000`."""
        try:
            number = float(cell)
        except ValueError:
            return read_any(cell)
        return number if math.isfinite(number) and "_" not in cell else read_any(cell)

    return read_quickly if column.role == Role.NUMBER and column.decimal == "point" else read_any
