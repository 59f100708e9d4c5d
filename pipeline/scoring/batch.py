"""A batch of one stream's rows, with what its models made of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import Ints
from granulo.pipeline.features.schema import Column
from granulo.pipeline.inputs.events import Event, EventId, Label
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.scoring.result import BatchResult


class Notice(NamedTuple):
    """An alert that comes from the stream itself, between two batches."""

    record: Record
    id: EventId | None
    stream: str
    events: int
    type: str
    details: dict[str, Any]


class ScoredBatch(NamedTuple):
    records: Sequence[Record]
    items: Sequence[Event | Label]
    result: BatchResult
    repeats: dict[int, Waiting]  # the rows that bring an earlier event its label
    # The stream as it was after this batch:
    stream: str
    events: int
    predictors: list[str]  # the published model, the other models, and the baselines
    classes: list[str]
    columns: list[Column]

    def count_events(self) -> int:
        return len(self.records) - len(self.repeats)

    def events_so_far(self) -> Ints:
        """How many events the stream had had by each row."""
        return np.cumsum(~self.result.is_repeat) + (self.events - self.count_events())

    def event_numbers(self) -> Ints:
        """Of the event that each row is about, from 1."""
        numbers = self.events_so_far()
        numbers[list(self.repeats)] = [event.number for event in self.repeats.values()]
        return numbers
