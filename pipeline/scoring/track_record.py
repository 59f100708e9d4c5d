"""What is kept about one predictor's probabilities and alarms."""

from granulo.models.arrays import Ints, Records
from granulo.models.calibration import Calibration
from granulo.models.state import Arrays, StoredState, flatten
from granulo.pipeline.scoring.probability_scores import (
    RECENT_MEMORY,
    ProbabilityCounts,
    count_forecasts,
)

RECENT_BINS = 256
RECENT_BYTES = 16 * RECENT_BINS  # for each class


class TrackRecord:
    def __init__(self) -> None:
        self.recent = ProbabilityCounts.empty(RECENT_BINS)  # of one that gives probabilities
        self.calibration = Calibration.untrained()  # of one that doesn't calibrate itself
        self.drifts = 0  # since it was made or loaded

    def count(self, ranks: Records, labels: Ints, replaced: Ints, classes: Ints) -> None:
        """`classes` has their numbers."""
        self.recent = self.recent.with_classes(len(classes))
        count_forecasts(self.recent, ranks, labels, replaced, classes, RECENT_MEMORY)

    def clear_recent(self) -> None:
        self.recent = ProbabilityCounts.empty(RECENT_BINS)

    def state(self) -> Arrays:
        return flatten("recent", self.recent) | flatten("confidence", self.calibration)

    def restore(self, stored: StoredState) -> None:
        classes = stored.length("recent.events", most=stored.classes)
        self.recent = stored.load("recent", self.recent.with_classes(classes))
        self.calibration = stored.load("confidence", self.calibration)
