"""A table's column of what the user's own model said."""

import pyarrow

from granulo.pipeline.inputs.meanings import as_name
from granulo.producers.packed import Packed, maps
from granulo.producers.source import SourceError
from granulo.producers.tables.cells import NUMBER_READERS, decimal_mark
from granulo.producers.tables.columns import Column
from granulo.producers.tables.values import UNREADABLE, as_names, as_numbers

# Between these classes, a bare probability is that of the second.
NO_AND_YES = ("0", "1"), ("false", "true"), ("no", "yes")


class AnswerColumn:
    def __init__(self, column: Column, label: Column | None, number_class: str | None) -> None:
        self._column = column
        column.decimal = decimal_mark(column.sample) or "point"
        read = NUMBER_READERS[column.decimal]
        numbers = [number for cell in column.sample if (number := read(cell)) is not None]
        is_numeric = len(numbers) > len(column.sample) / 2
        self._class = number_class if is_numeric or not column.sample else None
        if not self._class and any(number % 1 for number in numbers):
            self._class = _implied_class(column, label)
        if self._class and sum(not 0 <= number <= 1 for number in numbers) > len(numbers) / 20:
            raise SourceError(
                f"column {column.name!r} can't be the incumbent, as it runs from {min(numbers):g} "
                f"to {max(numbers):g}. Give its classes, or probabilities from 0 to 1"
            )

    def __str__(self) -> str:
        meaning = f" (the probability of {self._class})" if self._class else ""
        return f"incumbent {self._column.name}{meaning}"

    def answers(self, cells: pyarrow.Array) -> Packed:
        if not self._class:
            return as_names(self._column, cells)
        chances, strays = as_numbers(self._column, cells)
        answers = maps([self._class], chances).only(chances.is_given)
        return answers.changed(strays, Packed.of([UNREADABLE] * len(strays)))


def _implied_class(column: Column, label: Column | None) -> str:
    classes = {name.lower(): name for name in map(as_name, label.sample if label else ())}
    for no, yes in NO_AND_YES:
        if classes.keys() <= {no, yes} and (yes in classes or "0" in classes):
            return classes.get(yes, yes)
    raise SourceError(
        f"column {column.name!r} holds probabilities; say whose with "
        "--set fields.incumbent_class=CLASS"
    )
