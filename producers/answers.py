"""A table's column of what the user's own model said."""

from granulo.pipeline.inputs.events import UNREADABLE, Answer
from granulo.pipeline.inputs.meanings import as_name
from granulo.producers.cells import NUMBER_READERS, decimal_mark
from granulo.producers.columns import Column
from granulo.producers.source import SourceError

# Between these classes, a bare probability is that of the second.
NO_AND_YES = ("0", "1"), ("false", "true"), ("no", "yes")


class AnswerColumn:
    def __init__(self, column: Column, label: Column, number_class: str | None) -> None:
        self._column = column
        self._read = NUMBER_READERS[decimal_mark(column.sample) or "point"]
        numbers = [number for cell in column.sample if (number := self._read(cell)) is not None]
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

    def answer(self, cells: list[str]) -> Answer:
        if self._column.is_missing(cell := cells[self._column.position]):
            return None
        if not self._class:
            return cell
        return UNREADABLE if (number := self._read(cell)) is None else {self._class: number}


def _implied_class(column: Column, label: Column) -> str:
    classes = {name.lower(): name for name in map(as_name, label.sample)}
    for no, yes in NO_AND_YES:
        if classes.keys() <= {no, yes} and (yes in classes or "0" in classes):
            return classes.get(yes, yes)
    raise SourceError(
        f"column {column.name!r} holds probabilities; say whose with "
        "--set fields.incumbent_class=CLASS"
    )
