"""Prequential scores: each prediction is made before its label is seen, and judged after."""

from typing import NamedTuple

import numpy as np

from models.arrays import ABSENT, NONE, Flags, Ints
from models.kernel import kernel
from models.state import padded

RECENT_EVENTS = 1_000


class Scores(NamedTuple):
    """A row per predictor, with counts by class."""

    actual: Ints
    predicted: Ints
    hits: Ints
    recent: Flags  # a ring: was each of the latest predictions right?

    @classmethod
    def empty(cls, predictors: int) -> "Scores":
        actual, predicted, hits = np.zeros((3, predictors, 0), np.int64)
        return cls(actual, predicted, hits, np.zeros((predictors, RECENT_EVENTS), np.bool_))

    def with_classes(self, classes: int) -> "Scores":
        if classes <= self.actual.shape[1]:
            return self
        actual, predicted, hits = (padded(counts, classes, axis=1) for counts in self[:3])
        return Scores(actual, predicted, hits, self.recent)

    def of(self, predictor: int) -> "Score":
        return Score(*(array[predictor] for array in self))


class Score(NamedTuple):
    """One predictor's row of `Scores`."""

    actual: Ints
    predicted: Ints
    hits: Ints
    recent: Flags

    @property
    def scored(self) -> int:
        return int(self.actual.sum())

    @property
    def correct(self) -> int:
        return int(self.hits.sum())

    @property
    def recently_scored(self) -> int:
        return min(self.scored, RECENT_EVENTS)

    @property
    def recently_correct(self) -> int:
        return int(self.recent.sum())

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.scored if self.scored else None

    @property
    def recent_accuracy(self) -> float | None:
        return self.recently_correct / self.recently_scored if self.scored else None

    @property
    def kappa(self) -> float | None:
        """Cohen's: 0 for guessing at the predictor's own class rates, 1 for no error."""
        if self.accuracy is None:
            return None
        chance = float((self.actual / self.scored * (self.predicted / self.scored)).sum())
        return (self.accuracy - chance) / (1 - chance) if chance < 1 else None


@kernel
def judge(scores: Scores, guesses: Ints, labels: Ints) -> None:
    """Score each labelled event. `guesses` has a row per predictor; no guess counts as wrong."""
    for predictor, actual in enumerate(scores.actual):
        scored = 0
        for count in actual:
            scored += count
        for row, label in enumerate(labels):
            guess = guesses[predictor, row]
            if label < 0 or guess == ABSENT:
                continue
            actual[label] += 1
            if guess != NONE:
                scores.predicted[predictor, guess] += 1
            scores.hits[predictor, label] += guess == label
            scores.recent[predictor, scored % RECENT_EVENTS] = guess == label
            scored += 1
