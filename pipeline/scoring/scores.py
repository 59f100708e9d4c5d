"""Prequential scores: each prediction is made before its label is seen, and judged after."""

from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import ABSENT, NONE, Ints
from granulo.models.kernel import kernel
from granulo.models.state import padded

RECENT_EVENTS = 1_000


class Scores(NamedTuple):
    """A row per predictor."""

    totals: Ints  # scored, and right
    actual: Ints  # by class
    predicted: Ints
    recent: NDArray[np.int16]  # two rings: the latest true classes, and the guesses at them

    @classmethod
    def empty(cls, predictors: int) -> "Scores":
        actual, predicted = np.zeros((2, predictors, 0), np.int64)
        recent = np.zeros((predictors, 2, RECENT_EVENTS), np.int16)
        return cls(np.zeros((predictors, 2), np.int64), actual, predicted, recent)

    def with_classes(self, classes: int) -> "Scores":
        if classes <= self.actual.shape[1]:
            return self
        actual, predicted = (padded(a, classes, axis=1) for a in (self.actual, self.predicted))
        return self._replace(actual=actual, predicted=predicted)

    def of(self, row: int) -> "Score":
        scored, correct = self.totals[row].tolist()
        truths, guesses = self.recent[row, :, :scored]
        return Score(scored, correct, self.actual[row], self.predicted[row], truths, guesses)


class Score(NamedTuple):
    """One predictor's."""

    scored: int
    correct: int
    actual: Ints
    predicted: Ints
    recent_truths: NDArray[np.int16]
    recent_guesses: NDArray[np.int16]

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.scored if self.scored else None

    @property
    def recent_accuracy(self) -> float | None:
        return float(np.mean(self.recent_truths == self.recent_guesses)) if self.scored else None

    def recent_by_class(self) -> tuple[list[int], list[int], list[int]]:
        """The counts of the actual, the predicted and the rightly predicted."""
        truths, guesses = self.recent_truths, self.recent_guesses
        actual, predicted, hits = (
            np.bincount(classes, minlength=len(self.actual)).tolist()
            for classes in (truths, guesses[guesses != NONE], truths[truths == guesses])
        )
        return actual, predicted, hits


def cohens_kappa(correct: int, actual: list[int], predicted: list[int]) -> float | None:
    """From counts by class: 0 for guessing at the predictor's own class rates, 1 for no error."""
    scored, by_chance = sum(actual), sum(map(mul, actual, predicted))
    room = scored**2 - by_chance
    return (correct * scored - by_chance) / room if room else None


@kernel
def judge(scores: Scores, guesses: Ints, labels: Ints) -> None:
    """Score each labelled event. `guesses` has a row per predictor; no guess counts as wrong."""
    for predictor, totals in enumerate(scores.totals):
        for row, label in enumerate(labels):
            guess = guesses[predictor, row]
            if label < 0 or guess == ABSENT:
                continue
            scores.actual[predictor, label] += 1
            if guess != NONE:
                scores.predicted[predictor, guess] += 1
            scores.recent[predictor, 0, totals[0] % RECENT_EVENTS] = label
            scores.recent[predictor, 1, totals[0] % RECENT_EVENTS] = guess
            totals[0] += 1
            totals[1] += guess == label
