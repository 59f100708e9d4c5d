"""Rows that a stream has accepted, gathered so that its models can take them as one batch."""

import numpy as np

from granulo.models.arrays import Batch
from granulo.pipeline.decoding.events import EventId
from granulo.pipeline.features.rows import Layout, Row
from granulo.pipeline.labels.answers import Joins
from granulo.pipeline.records import InputRecord


class Pending:
    def __init__(self) -> None:
        self.records: list[InputRecord] = []
        self.ids: list[EventId | None] = []
        self.rows: list[Row] = []
        self.joins = Joins({}, {})
        self.new_classes: dict[int, str] = {}  # by row
        self._labels: list[int] = []

    def add(self, record: InputRecord, event_id: EventId | None, row: Row, label: int) -> None:
        self.records.append(record)
        self.ids.append(event_id)
        self.rows.append(row)
        self._labels.append(label)

    def batch(self, layout: Layout, classes: int) -> Batch:
        return Batch(*layout.ends(self.rows), np.array(self._labels, np.int64), classes)
