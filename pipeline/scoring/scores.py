"""Prequential scores: each prediction is made before its label is seen, and judged after."""

from collections import Counter
from collections.abc import Iterable
from statistics import fmean
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import ABSENT, NONE, Floats, Ints
from granulo.models.runtime.kernel import brief_entry, kernel
from granulo.models.state import padded
from granulo.pipeline.scoring.probability_scores import RECENT_MEMORY, halve, is_full

RECENT_EVENTS = 1_000
DOMINANT_SHARE = 0.8  # of the labels. Where one class has as many, the others are rare
EVENTS, CAUGHT, FALSE_ALARMS = range(3)  # the rows of `Scores.by_class`


def fitting_measure(events_by_class: Iterable[float]) -> Literal["accuracy", "average_precision"]:
    """The score to judge a stream by. Where one class dominates, always naming it is accurate."""
    counts = [count for count in events_by_class if count > 0]
    has_rare_class = len(counts) > 1 and max(counts) >= DOMINANT_SHARE * sum(counts)
    return "average_precision" if has_rare_class else "accuracy"


class Confusion(Counter[tuple[str, str | None]]):
    """Labels, counted by the true class and the predicted one, which is None if unanswered.

    `total`, `actual` and `predicted` count them all. The scores leave the unanswered out.
    """

    def add(self, labels: NDArray[Any], guesses: NDArray[Any], classes: list[str]) -> Self:
        guessable = [None, *classes]  # NONE is -1
        counted = (labels >= 0) & (guesses != ABSENT)
        codes = labels[counted].astype(np.int64) * len(guessable) + guesses[counted] + 1
        for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
            truth, guess = divmod(int(code), len(guessable))
            self[classes[truth], guessable[guess]] += int(count)
        return self

    def answered(self) -> "Confusion":
        return Confusion({pair: count for pair, count in self.items() if pair[1] is not None})

    def actual(self) -> Counter[str]:
        return self._by_side(0)

    def predicted(self) -> Counter[str | None]:
        return self._by_side(1)

    def unanswered(self) -> int:
        return self.predicted()[None]

    def scored(self) -> int:
        return self.total() - self.unanswered()

    def correct(self) -> int:
        return sum(count for (truth, guess), count in self.items() if truth == guess)

    def errors(self) -> int:
        return self.scored() - self.correct()

    def accuracy(self) -> float | None:
        return self.correct() / scored if (scored := self.scored()) else None

    def recalls(self) -> dict[str, float]:
        """By class, the commonest first."""
        actual = self.answered().actual().most_common()
        return {label: self[label, label] / count for label, count in actual}

    def balanced_accuracy(self) -> float | None:
        """The mean of the classes' recalls."""
        return fmean(recalls.values()) if (recalls := self.recalls()) else None

    def kappa(self) -> float | None:
        """Cohen's: 0 for guessing at the predictor's own class rates, and 1 for no error."""
        scored, actual, predicted = self.scored(), self.answered().actual(), self.predicted()
        by_chance = sum(count * predicted[label] for label, count in actual.items())
        room = scored**2 - by_chance
        return (self.correct() * scored - by_chance) / room if room else None

    def _by_side(self, side: int) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for pair, count in self.items():
            counts[pair[side]] += count
        return counts


class Tally(NamedTuple):
    """One predictor's labelled events. Those that got no prediction are not scored."""

    scored: int
    correct: int
    unanswered: int


class Scores(NamedTuple):
    """What a stream keeps of them, with a row per predictor."""

    totals: Ints  # labelled events, and right guesses
    unanswered: Ints  # of those events
    recent: NDArray[np.int16]  # two rings: the latest true classes, and the guesses at them
    by_class: Floats  # of the scored events. It fades, and reaches back far enough for a rare class

    @classmethod
    def empty(cls, predictors: int) -> "Scores":
        counts = np.zeros((predictors, 2), np.int64), np.zeros(predictors, np.int64)
        return cls(*counts, np.zeros((predictors, 2, 0), np.int16), np.zeros((predictors, 3, 0)))

    def with_classes(self, classes: int) -> "Scores":
        if classes <= self.by_class.shape[2]:
            return self
        return self._replace(by_class=padded(self.by_class, classes, axis=2))

    def with_room(self, rows: int = RECENT_EVENTS) -> "Scores":
        """The rings grow as they fill, since many of a fleet's streams have few labels."""
        length = self.recent.shape[2]
        if length == RECENT_EVENTS or (needed := max(self.totals[:, 0].tolist()) + rows) <= length:
            return self
        return self._replace(recent=padded(self.recent, min(2 * needed, RECENT_EVENTS), axis=2))

    def tally(self, row: int) -> Tally:
        (labelled, correct), unanswered = self.totals[row].tolist(), self.unanswered.item(row)
        return Tally(labelled - unanswered, correct, unanswered)

    def recent_confusion(self, row: int, classes: list[str]) -> Confusion:
        labels, guesses = self.recent[row, :, : self.totals[row, 0]]
        return Confusion().add(labels, guesses, classes)

    def precision_and_recall(self, row: int, label: int) -> tuple[float | None, float | None]:
        events, caught, false_alarms = self.with_classes(label + 1).by_class[row, :, label].tolist()
        flagged = caught + false_alarms
        return caught / flagged if flagged else None, caught / events if events else None

    def clear_recent(self) -> None:
        for rings, labelled in zip(self.recent, self.totals[:, 0], strict=True):
            rings[:, :labelled] = NONE  # and not the spare room, which depends on the batches
        self.by_class.fill(0)


@brief_entry
def add_scores(scores: Scores, guesses: Ints, labels: Ints, replaced: Ints) -> bool:
    """Returns whether any label was a correction."""
    has_corrections = False
    for predictor, totals in enumerate(scores.totals):
        recent, by_class = scores.recent[predictor], scores.by_class[predictor]
        for row, label in enumerate(labels):
            guess = guesses[predictor, row]
            if label < 0 or guess == ABSENT:
                continue
            totals[1] += guess == label
            _count_by_class(by_class, guess, label, 1.0)
            if replaced[row] == NONE:
                recent[0, totals[0] % RECENT_EVENTS] = label
                recent[1, totals[0] % RECENT_EVENTS] = guess
                totals[0] += 1
                scores.unanswered[predictor] += guess == NONE
                if totals[0] % RECENT_EVENTS == 0 and is_full(by_class[EVENTS], RECENT_MEMORY):
                    for counts in by_class:
                        halve(counts)
            else:
                totals[1] -= guess == replaced[row] and totals[1] > 0
                _correct_latest(recent, totals[0], replaced[row], guess, label)
                _count_by_class(by_class, guess, replaced[row], -1.0)
                has_corrections = True
    return has_corrections


@kernel
def _count_by_class(by_class: Floats, guess: int, label: int, weight: float) -> None:
    """An event that is taken back may have faded since, so each count is kept within bounds."""
    if guess != NONE:
        by_class[EVENTS, label] = max(by_class[EVENTS, label] + weight, 0.0)
        outcome = CAUGHT if guess == label else FALSE_ALARMS
        by_class[outcome, guess] = max(by_class[outcome, guess] + weight, 0.0)
        by_class[CAUGHT, label] = min(by_class[CAUGHT, label], by_class[EVENTS, label])


@kernel
def _correct_latest(
    recent: NDArray[np.int16], labelled: int, replaced: int, guess: int, label: int
) -> None:
    """It may be another event with the same outcome, so that old corrections count too."""
    for place in range(labelled - 1, max(labelled - RECENT_EVENTS, 0) - 1, -1):
        if (
            recent[0, place % RECENT_EVENTS] == replaced
            and recent[1, place % RECENT_EVENTS] == guess
        ):
            recent[0, place % RECENT_EVENTS] = label
            return
