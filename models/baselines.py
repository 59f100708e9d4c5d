"""Two predictors that ignore the features, and that a model has to beat to be of use."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import first_most
from granulo.models.arrays import NONE, Ints
from granulo.models.runtime.kernel import as_record, brief_entry
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, flatten, padded


@dataclass
class BaselineGuesses:
    commonest: int = NONE
    latest: int = NONE


class Seen(NamedTuple):
    guesses: BaselineGuesses
    labels: Ints  # by class


class Baselines:
    def __init__(self) -> None:
        self._seen = Pinned(Seen(as_record(BaselineGuesses()), np.zeros(0, np.int64)))
        self._classes = 0

    @property
    def labels(self) -> Ints:
        """How many each class has had."""
        return self._seen.value.labels

    def process(self, labels: Ints, replaced: Ints, classes: int, out: Ints) -> None:
        """Fill two rows with predictions: the majority class so far, and the last label."""
        if classes > self._classes:
            guesses, counts = self._seen.value
            self._seen, self._classes = Pinned(Seen(guesses, padded(counts, classes))), classes
        _predict_and_learn(self._seen, labels, replaced, out)

    def state(self) -> Arrays:
        guesses, counts = self._seen.value
        return flatten("guesses", guesses) | {"counts": counts}

    def restore(self, stored: StoredState) -> None:
        classes, like = stored.length("counts", most=stored.classes), self._seen.value
        guess = range(NONE, classes)
        guesses = stored.load("guesses", like.guesses, commonest=guess, latest=guess)
        self._seen = Pinned(Seen(guesses, stored.array("counts", padded(like.labels, classes))))


@brief_entry
def _predict_and_learn(seen: Pinned[Seen], labels: Ints, replaced: Ints, guesses: Ints) -> None:
    best, counts = seen.value
    for row, label in enumerate(labels):
        guesses[0, row], guesses[1, row] = best.commonest, best.latest
        if label >= 0:
            counts[label] += 1
            if replaced[row] == NONE:
                best.latest = label
            else:
                counts[replaced[row]] = max(counts[replaced[row]] - 1, 0)
                best.commonest = first_most(counts, len(counts))
            if best.commonest == NONE or counts[label] > counts[best.commonest]:
                best.commonest = label
