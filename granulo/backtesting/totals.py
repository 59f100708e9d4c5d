"""A backtest's scores, over all its streams and from its first event to its last."""

from collections import Counter, defaultdict

import numpy as np

from granulo.backtesting.scored import Scored
from granulo.backtesting.thresholds import Tallies
from granulo.models.arrays import NONE, Floats, Ints
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts, count_forecasts
from granulo.pipeline.scoring.scores import Confusion

PROBABILITY_BINS = 2**13
MOST_COUNTS = 2**20  # of bins, over all classes


class Totals:
    """Each is by predictor."""

    def __init__(self, threshold: float | None) -> None:
        self.confusions: defaultdict[str, Confusion] = defaultdict(Confusion)
        self.probabilities: dict[str, ProbabilityCounts] = {}  # of those that give them
        self.decisions: defaultdict[str, Tallies] = defaultdict(lambda: Tallies(threshold))
        self.classes: dict[str, int] = {}  # of all the streams, as those counts number them
        self.answered: Counter[str] = Counter()
        self.last_unanswered = 0  # the event's number, for the published model
        self._confidence: defaultdict[str, float] = defaultdict(float)

    def places(self, classes: list[str]) -> Ints:
        """Give a stream's classes their numbers in the run."""
        return np.array([self.classes.setdefault(n, len(self.classes)) for n in classes], np.int64)

    def add(self, batch: Scored, places: Ints, amounts: Floats) -> None:
        for name, guesses in zip(batch.predictors, batch.guesses, strict=True):
            confusion = self.confusions[name].add(batch.labels, guesses, batch.classes)
            if (batch.replaced != NONE).any():
                confusion -= Confusion().add(batch.replaced, guesses, batch.classes)
        for row, confidences in enumerate(batch.confidences):
            given = confidences[~batch.is_repeat & (batch.guesses[row] >= 0)]
            self.answered[batch.predictors[row]] += len(given)
            self._confidence[batch.predictors[row]] += float(given.sum())
            self.decisions[batch.predictors[row]].add(batch, row, amounts, places)
        unanswered = batch.numbers[~batch.is_repeat & (batch.guesses[0] < 0)]
        self.last_unanswered = int(unanswered.max(initial=self.last_unanswered))
        room = 1 << len(self.classes).bit_length()  # so that the counts are seldom copied
        for name, ranks in batch.ranks.items():
            counts = self.probabilities.get(name) or ProbabilityCounts.empty(PROBABILITY_BINS)
            counts = counts.coarser(MOST_COUNTS // room).with_classes(room)
            count_forecasts(counts, ranks, batch.labels, batch.replaced, places, np.inf)
            self.probabilities[name] = counts

    def estimated_accuracy(self, name: str) -> float | None:
        """Give None if the model has given no confidence, as when it has had no label."""
        total, events = self._confidence[name], self.answered[name]
        return round(total / events, 9) if total > 0 else None
