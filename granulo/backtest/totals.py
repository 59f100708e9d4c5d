"""The scores of one backtest, whatever its streams had been through before."""

from collections import Counter, defaultdict

import numpy as np

from granulo.models.arrays import ABSENT
from granulo.pipeline.records import Trace
from granulo.pipeline.scoring.scores import cohens_kappa


class Confusion(Counter[tuple[str, str | None]]):
    """Counts by the true class and the predicted one."""

    def actual(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (truth, _), count in self.items():
            counts[truth] += count
        return counts

    def predicted(self) -> Counter[str | None]:
        counts: Counter[str | None] = Counter()
        for (_, guess), count in self.items():
            counts[guess] += count
        return counts

    def scores(self) -> dict[str, float | None]:
        actual, predicted, scored = self.actual(), self.predicted(), self.total()
        correct = sum(self[label, label] for label in actual)
        kappa = cohens_kappa(correct, list(actual.values()), [predicted[label] for label in actual])
        return {"scored": scored, "accuracy": correct / scored if scored else None, "kappa": kappa}


class Tally:
    def __init__(self) -> None:
        self.events = 0
        self.hidden_labels = 0
        self.predictors: dict[str, None] = {}  # in order
        self.confusions: defaultdict[str, Confusion] = defaultdict(Confusion)

    def add(self, trace: Trace) -> None:
        self.events += trace.count_events()
        self.predictors |= dict.fromkeys(trace.predictors)
        guessable = [None, *trace.classes]  # NONE is -1
        for name, guesses in zip(trace.predictors, trace.guesses, strict=True):
            scored = (trace.labels >= 0) & (guesses != ABSENT)
            codes = trace.labels[scored] * len(guessable) + guesses[scored] + 1
            for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
                truth, guess = divmod(int(code), len(guessable))
                self.confusions[name][trace.classes[truth], guessable[guess]] += int(count)
