"""Rows that a stream has accepted, gathered so that its models can take them as one batch."""

from bisect import bisect_right
from functools import cached_property
from itertools import chain

import numpy as np

from models.arrays import Batch, Floats
from pipeline.events import EventId
from pipeline.features import Row
from pipeline.panel import Joins
from pipeline.records import InputRecord


class Pending:
    def __init__(self) -> None:
        self.events = 0  # the stream's count after the last row, set when the batch is run
        self.low: list[Row] = []
        self.high: list[Row] = []
        self.labels: list[int] = []
        self.records: list[InputRecord] = []
        self.ids: list[EventId | None] = []
        self.joins = Joins({}, {})
        self.new_classes: dict[int, str] = {}  # by row

    def __len__(self) -> int:
        return len(self.labels)

    def add(
        self, record: InputRecord, event_id: EventId | None, low: Row, high: Row, label: int
    ) -> None:
        self.records.append(record)
        self.ids.append(event_id)
        self.low.append(low)
        self.high.append(high)
        self.labels.append(label)

    def event_number(self, row: int) -> int:
        """How many events the stream had had by this row, which may be a late label."""
        later_labels = len(self._label_rows) - bisect_right(self._label_rows, row)
        return self.events - (len(self) - 1 - row - later_labels)

    @cached_property
    def _label_rows(self) -> list[int]:
        return list(self.joins.labelled)

    def batch(self, classes: int) -> Batch:
        low = _matrix(self.low)
        high = low if self.high == self.low else _matrix(self.high)
        return Batch(low, high, np.array(self.labels, np.int64), classes)


def _matrix(rows: list[Row]) -> Floats:
    shape = len(rows), len(rows[0])
    return np.fromiter(chain.from_iterable(rows), np.float64, shape[0] * shape[1]).reshape(shape)
