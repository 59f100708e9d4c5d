"""From a row's cells to its features."""

import math
from collections.abc import Callable

from producers.cells import NUMBER_READERS
from producers.columns import Column, Role

Value = float | str | None
Features = dict[str, Value]


def features_reader(columns: list[Column]) -> Callable[[list[str]], Features]:
    """The reader raises ValueError, naming the column, for text in place of a number."""
    readers = [(column.name, column.position, _cell_reader(column)) for column in columns]
    names, positions = [c.name for c in columns], [c.position for c in columns]

    def read_each(cells: list[str]) -> Features:
        return {name: read(cells[position]) for name, position, read in readers}

    def read_together(cells: list[str]) -> Features:
        chosen = [cells[position] for position in positions]
        try:
            numbers = list(map(float, chosen))
        except ValueError:
            return read_each(cells)
        is_sound = math.isfinite(sum(numbers)) and "_" not in "".join(chosen)
        return dict(zip(names, numbers, strict=True)) if is_sound else read_each(cells)

    return read_together if all(map(_suits_float, columns)) else read_each


def _suits_float(column: Column) -> bool:
    """`float` is quickest, but also takes `nan`, `inf` and `1_000`, which callers rule out."""
    return column.role == Role.NUMBER and column.decimal == "point"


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
        try:
            number = float(cell)
        except ValueError:
            return read_any(cell)
        return number if math.isfinite(number) and "_" not in cell else read_any(cell)

    return read_quickly if _suits_float(column) else read_any
