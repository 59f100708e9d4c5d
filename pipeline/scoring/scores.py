"""Prequential scores: each prediction is made before its label is seen, and judged after."""

from collections import Counter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import ABSENT, NONE, Ints
from granulo.models.runtime.kernel import brief_entry, kernel
from granulo.models.state import padded

RECENT_EVENTS = 1_000


class Confusion(Counter[tuple[str, str | None]]):
    """Counts by the true class and the predicted one. No prediction counts as a wrong one."""

    def add(self, labels: NDArray[Any], guesses: NDArray[Any], classes: list[str]) -> Self:
        guessable = [None, *classes]  # NONE is -1
        scored = (labels >= 0) & (guesses != ABSENT)
        codes = labels[scored].astype(np.int64) * len(guessable) + guesses[scored] + 1
        for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
            truth, guess = divmod(int(code), len(guessable))
            self[classes[truth], guessable[guess]] += int(count)
        return self

    def actual(self) -> Counter[str]:
        return self._by_side(0)

    def predicted(self) -> Counter[str | None]:
        return self._by_side(1)

    def accuracy(self) -> float | None:
        return self._correct() / self.total() if self else None

    def balanced_accuracy(self) -> float | None:
        """The mean of the classes' recalls."""
        recalls = [self[label, label] / count for label, count in self.actual().items()]
        return sum(recalls) / len(recalls) if recalls else None

    def kappa(self) -> float | None:
        """Cohen's: 0 for guessing at the predictor's own class rates, and 1 for no error."""
        scored, predicted = self.total(), self.predicted()
        by_chance = sum(count * predicted[label] for label, count in self.actual().items())
        room = scored**2 - by_chance
        return (self._correct() * scored - by_chance) / room if room else None

    def errors(self) -> int:
        return self.total() - self._correct()

    def _correct(self) -> int:
        return sum(count for (truth, guess), count in self.items() if truth == guess)

    def _by_side(self, side: int) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for pair, count in self.items():
            counts[pair[side]] += count
        return counts


class Scores(NamedTuple):
    """What a stream keeps of them, with a row per predictor."""

    totals: Ints  # scored, and right
    recent: NDArray[np.int16]  # two rings: the latest true classes, and the guesses at them

    @classmethod
    def empty(cls, predictors: int) -> "Scores":
        return cls(np.zeros((predictors, 2), np.int64), np.zeros((predictors, 2, 0), np.int16))

    def with_room(self, rows: int = RECENT_EVENTS) -> "Scores":
        """The rings grow as they fill, since many of a fleet's streams have few labels."""
        length = self.recent.shape[2]
        if length == RECENT_EVENTS or (needed := max(self.totals[:, 0].tolist()) + rows) <= length:
            return self
        return self._replace(recent=padded(self.recent, min(2 * needed, RECENT_EVENTS), axis=2))

    def recent_confusion(self, row: int, classes: list[str]) -> Confusion:
        labels, guesses = self.recent[row, :, : self.totals[row, 0]]
        return Confusion().add(labels, guesses, classes)


@brief_entry
def add_scores(scores: Scores, guesses: Ints, labels: Ints, replaced: Ints) -> bool:
    """Returns whether any label was a correction."""
    has_corrections = False
    for predictor, totals in enumerate(scores.totals):
        recent = scores.recent[predictor]
        for row, label in enumerate(labels):
            guess = guesses[predictor, row]
            if label < 0 or guess == ABSENT:
                continue
            totals[1] += guess == label
            if replaced[row] == NONE:
                recent[0, totals[0] % RECENT_EVENTS] = label
                recent[1, totals[0] % RECENT_EVENTS] = guess
                totals[0] += 1
            else:
                totals[1] -= guess == replaced[row] and totals[1] > 0
                _correct_latest(recent, totals[0], replaced[row], guess, label)
                has_corrections = True
    return has_corrections


@kernel
def _correct_latest(
    recent: NDArray[np.int16], scored: int, replaced: int, guess: int, label: int
) -> None:
    """It may be another event with the same outcome, so that old corrections count too."""
    for place in range(scored - 1, max(scored - RECENT_EVENTS, 0) - 1, -1):
        if (
            recent[0, place % RECENT_EVENTS] == replaced
            and recent[1, place % RECENT_EVENTS] == guess
        ):
            recent[0, place % RECENT_EVENTS] = label
            return
