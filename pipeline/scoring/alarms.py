"""All that watches a stream: for outliers, for drift, and for features that break."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Columns, Flags, Floats, Records
from granulo.models.cells import CellMap
from granulo.models.drift.monitor import Breakage, Drift, DriftMonitor, Rows
from granulo.models.drift.period import Period
from granulo.models.kernel import as_record
from granulo.models.outliers.detector import OutlierDetector
from granulo.models.outliers.normality import ClassScores
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.models.state import Arrays, StoredState, flatten, nest


class Findings(NamedTuple):
    outlier: Flags  # these three by row
    outlier_score: Floats
    causes: Records
    cells: CellMap  # that those refer to
    drifts: list[Drift]
    breakages: list[Breakage]


class Alarms:
    def __init__(self, models: int) -> None:
        self.monitor = DriftMonitor(models)
        self.period = as_record(Period())
        self.ranks_outliers = True  # or they go by the classes alone
        self._outliers = OutlierDetector()
        self._cells = CellMap.empty()

    def open_columns(self, columns: Columns) -> None:
        self._cells = self._cells.with_columns(columns)
        self.monitor.open_columns(columns, self._cells)
        self._outliers.open_cells(self._cells.is_category)

    def set_reliance(self, by_column: Floats) -> None:
        total = sum(by_column.tolist())  # in order, whatever the CPU
        self.monitor.reliance = by_column[self._cells.first_column] / (total or 1)

    def process(self, rows: Rows, classes: int, by_classes: ClassScores) -> Findings:
        scores, causes = self._outliers.process(
            rows.cells, rows.is_repeat, by_classes, self.ranks_outliers
        )
        found = self.monitor.process(rows, classes)
        return Findings(scores > FLAG_SCORE, scores, causes, self._cells, *found)

    def preview(self, cells: Floats, by_classes: ClassScores) -> Findings:
        """Of outliers alone, changing nothing."""
        is_repeat = np.zeros(len(cells), np.bool_)
        scores, causes = self._outliers.process(
            cells, is_repeat, by_classes, self.ranks_outliers, is_preview=True
        )
        return Findings(scores > FLAG_SCORE, scores, causes, self._cells, [], [])

    def most_bytes(self, columns: int, classes: int) -> int:
        outliers = self._outliers.most_bytes(self._cells.most_cells(columns))
        return outliers + self.monitor.most_bytes(columns, classes)

    def state(self) -> Arrays:
        outliers = nest("outliers", self._outliers.state())
        return self.monitor.state() | flatten("period", self.period) | outliers

    def restore(self, stored: StoredState) -> None:
        self.monitor.restore(stored)
        self.period = stored.load("period", self.period)
        self._outliers.restore(stored.nested("outliers"))
