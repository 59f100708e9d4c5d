"""Rows that a stream has accepted, gathered so that its models can take them as one batch."""

from itertools import chain

import numpy as np

from models.arrays import Batch
from pipeline.events import EventId
from pipeline.features import Row
from pipeline.panel import Joins
from pipeline.records import InputRecord


class Pending:
    def __init__(self) -> None:
        self.records: list[InputRecord] = []
        self.ids: list[EventId | None] = []
        self.joins = Joins({}, {})
        self.new_classes: dict[int, str] = {}  # by row
        self._low: list[Row] = []
        self._high: dict[int, Row] = {}  # of the rows that may have an interval
        self._labels: list[int] = []

    def __len__(self) -> int:
        return len(self._labels)

    def add(
        self, record: InputRecord, event_id: EventId | None, low: Row, high: Row, label: int
    ) -> None:
        if high is not low:
            self._high[len(self._labels)] = high
        self.records.append(record)
        self.ids.append(event_id)
        self._low.append(low)
        self._labels.append(label)

    def batch(self, classes: int) -> Batch:
        shape = len(self._low), len(self._low[0])
        values = chain.from_iterable(self._low)
        low = high = np.fromiter(values, np.float64, shape[0] * shape[1]).reshape(shape)
        if self._high:
            high = low.copy()
            high[list(self._high)] = list(self._high.values())
        return Batch(low, high, np.array(self._labels, np.int64), classes)
