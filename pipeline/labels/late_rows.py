"""The rows of a batch that involve a late label."""

from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import NONE, Records
from granulo.pipeline.labels.answers import AnswerShape, converted
from granulo.pipeline.labels.segments import NUMBER, Waiting

ANSWERS = attrgetter("answers")


class LateRows:
    """A repeat is an earlier event, now with its label. It gets the answers that it had then."""

    def __init__(self) -> None:
        self.kept: dict[int, Waiting] = {}  # new events that a label may still come for, by row
        self.repeats: dict[int, Waiting] = {}  # by row


class Recall:
    """A batch's answers: those that repeats bring back, and those that new events take away."""

    def __init__(self, late: LateRows, rows: int, shape: AnswerShape, events: int) -> None:
        """`events` counts the stream's, this batch's included."""
        self.origin = np.empty(rows, np.int64)  # as in `Forecasts`
        self.origin.fill(NONE)
        self.is_repeat = np.zeros(rows, np.bool_)
        self._late = late
        self._kept = shape.blank(rows) if late.kept else None
        self._recalled: Records | None = None
        if late.repeats:
            self._rows = np.fromiter(late.repeats, np.int64, len(late.repeats))
            self.origin[self._rows], self.is_repeat[self._rows] = self._rows, True
            packed = list(map(ANSWERS, late.repeats.values()))
            if not all(packed):
                packed = self._set_aside_this_batch(packed, events)
            joined = b"".join(packed)
            if len(joined) != len(packed) * shape.dtype.itemsize:
                joined = b"".join([converted(answers, shape) for answers in packed])
            self._recalled = np.frombuffer(joined, shape.dtype)

    def recall(self, field: str, values: NDArray[Any]) -> None:
        """Fill in the rows that repeat the events of earlier batches."""
        if self._recalled is not None:
            values[self._rows] = self._recalled[field]

    def keep(self, field: str, values: NDArray[Any]) -> None:
        if self._kept is not None:
            self._kept[field] = values

    def recall_ranks(self, ranks: Records, forecaster: int) -> None:
        if self._recalled is not None:
            ranks.view(np.uint8)[self._rows] = self._recalled["ranks"][:, forecaster]

    def keep_ranks(self, ranks: Records, forecaster: int) -> None:
        if self._kept is not None:
            self._kept["ranks"][:, forecaster] = ranks.view(np.uint8)

    def exchange(self, field: str, values: NDArray[Any]) -> None:
        """For values that no kernel copies from row to row: keep them, and fill in all repeats."""
        self.keep(field, values)
        if self._recalled is not None:
            self.recall(field, values)
            if len(self._rows) < len(self._late.repeats):
                values[self.is_repeat] = values[self.origin[self.is_repeat]]

    def finish(self) -> None:
        if self._kept is not None:
            rows = np.fromiter(self._late.kept, np.int64, len(self._late.kept))
            packed = self._kept.view(f"V{self._kept.itemsize}")[rows].tolist()
            for event, answers in zip(self._late.kept.values(), packed, strict=True):
                event.answers = answers

    def _set_aside_this_batch(self, packed: list[bytes], events: int) -> list[bytes]:
        """Its own events have no answers yet, so their repeats point to their rows."""
        numbers = np.fromiter(map(NUMBER, self._late.repeats.values()), np.int64, len(packed))
        new_rows = np.flatnonzero(~self.is_repeat)
        position = numbers - (events - len(new_rows) + 1)
        self.origin[self._rows[position >= 0]] = new_rows[position[position >= 0]]
        self._rows = self._rows[position < 0]
        return list(filter(None, packed))
