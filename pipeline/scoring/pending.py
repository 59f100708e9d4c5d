"""The rows that a stream has accepted, and that its models have not seen yet."""

from collections.abc import Callable

import numpy as np

from granulo.models.arrays import NONE, Floats, Ints, Records
from granulo.models.forecasts import no_ranks
from granulo.pipeline.decoding.events import Event, Label
from granulo.pipeline.features.rows import Row
from granulo.pipeline.labels.late_rows import LateRows
from granulo.pipeline.records import InputRecord
from granulo.pipeline.scoring.model_set import Learned


class PendingRows:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.labels: list[int] = []
        self.records: list[InputRecord] = []  # that brought each, or ended its wait
        self.items: list[Event | Label] = []
        self.times: dict[int, float] = {}  # by row
        self.answers: list[tuple[int, int, int, float]] = []  # row, rank, class and probability
        self.replaced: dict[int, int] = {}  # by row, the label that a correction replaces
        self.late = LateRows()
        self.learned_ahead: Callable[[], Learned] | None = None  # finishes what has been begun

    def add(self, row: Row, label: int, record: InputRecord, item: Event | Label) -> int:
        """Returns how many there are."""
        self.rows.append(row)
        self.labels.append(label)
        self.records.append(record)
        self.items.append(item)
        return len(self.rows)

    def replaced_column(self) -> Ints:
        replaced = np.empty(len(self.rows), np.int64)
        replaced.fill(NONE)
        if self.replaced:
            replaced[list(self.replaced)] = list(self.replaced.values())
        return replaced

    def time_column(self) -> Floats:
        times = np.full(len(self.rows), np.nan)
        times[list(self.times)] = list(self.times.values())
        return times

    def incumbent_ranks(self, width: int) -> Records:
        ranks = no_ranks(len(self.rows), width)
        if self.answers:
            rows, places, labels, chances = zip(*self.answers, strict=True)
            ranks["label"][rows, places], ranks["probability"][rows, places] = labels, chances
        return ranks
