"""A backtest's scores, over all its streams and from its first event to its last."""

from collections import Counter, defaultdict

import numpy as np

from granulo.backtesting.scored import Scored
from granulo.models.arrays import ABSENT, NONE
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts, count_forecasts
from granulo.pipeline.scoring.scores import Confusion

PROBABILITY_BINS = 2**13
MOST_COUNTS = 2**20  # of bins, over all classes


class Totals:
    """Each is by predictor."""

    def __init__(self) -> None:
        self.confusions: defaultdict[str, Confusion] = defaultdict(Confusion)
        self.probabilities: dict[str, ProbabilityCounts] = {}  # of those that give them
        self.classes: dict[str, int] = {}  # of all the streams, as those counts number them
        self._predictions: Counter[str] = Counter()
        self._confidence: defaultdict[str, float] = defaultdict(float)

    def add(self, batch: Scored) -> None:
        for name, guesses in zip(batch.predictors, batch.guesses, strict=True):
            confusion = self.confusions[name].add(batch.labels, guesses, batch.classes)
            if (batch.replaced != NONE).any():
                confusion -= Confusion().add(batch.replaced, guesses, batch.classes)
        for row, confidences in enumerate(batch.confidences):
            given = confidences[~batch.is_repeat & (batch.guesses[row] != ABSENT)]
            self._predictions[batch.predictors[row]] += len(given)
            self._confidence[batch.predictors[row]] += float(given.sum())
        self._count_probabilities(batch)

    def estimated_accuracy(self, name: str) -> float | None:
        """Give None if the model has given no confidence, as when it has had no label."""
        total, events = self._confidence[name], self._predictions[name]
        return round(total / events, 9) if total > 0 else None

    def _count_probabilities(self, batch: Scored) -> None:
        places = [self.classes.setdefault(name, len(self.classes)) for name in batch.classes]
        room = 1 << len(self.classes).bit_length()  # so that the counts are seldom copied
        labels = batch.labels, batch.replaced, np.array(places, np.int64)
        for name, ranks in batch.ranks.items():
            counts = self.probabilities.get(name) or ProbabilityCounts.empty(PROBABILITY_BINS)
            self.probabilities[name] = counts.coarser(MOST_COUNTS // room).with_classes(room)
            count_forecasts(self.probabilities[name], ranks, *labels, np.inf)
