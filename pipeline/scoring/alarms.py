"""All that watches a stream: for outliers, for drift, and for features that break."""

from granulo.models.arrays import Columns, Floats
from granulo.models.drift.monitor import Breakage, Drift, DriftMonitor
from granulo.models.drift.period import Period
from granulo.models.outliers.detector import OutlierDetector
from granulo.models.runtime.kernel import as_record
from granulo.models.state import Arrays, StoredState, flatten, nest
from granulo.pipeline.scoring.workspace import Workspace


class Alarms:
    def __init__(self, models: int) -> None:
        self.monitor = DriftMonitor(models)
        self.period = as_record(Period())
        self.ranks_outliers = True  # or they go by the classes alone
        self.outliers = OutlierDetector()

    def open_columns(self, columns: Columns) -> None:
        self.monitor.open_columns(columns)
        self.outliers.open_columns(self.monitor.signals.is_category)

    def forget_values(self, private: list[int]) -> None:
        """Start afresh with all that an alert quotes as usual."""
        self.monitor.forget_values(private)
        self.period = as_record(Period())
        self.outliers = OutlierDetector()
        self.outliers.open_columns(self.monitor.signals.is_category)

    def set_reliance(self, by_column: Floats) -> None:
        total = sum(by_column.tolist())  # in order, whatever the CPU
        self.monitor.reliance = by_column / (total or 1)

    def process(self, work: Workspace) -> tuple[list[Drift], list[Breakage]]:
        rows = work.sent, work.sheet.is_repeat, work.by_classes
        self.outliers.process(*rows, work.outliers, self.ranks_outliers, work.sheet.is_preview)
        return self.monitor.process(work.watched, work.classes)

    def most_bytes(self, columns: int, categories: int, classes: int) -> int:
        outliers = self.outliers.most_bytes(columns)
        return outliers + self.monitor.most_bytes(columns, categories, classes)

    def state(self) -> Arrays:
        outliers = nest("outliers", self.outliers.state())
        return self.monitor.state() | flatten("period", self.period) | outliers

    def restore(self, stored: StoredState) -> None:
        self.monitor.restore(stored)
        self.period = stored.load("period", self.period)
        self.outliers.restore(stored.nested("outliers"))
