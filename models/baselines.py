"""Two predictors that ignore the features, and that a model has to beat to be of use."""

from dataclasses import dataclass

import numpy as np

from granulo.models.arithmetic import first_most
from granulo.models.arrays import NONE, Ints
from granulo.models.kernel import as_record, entry
from granulo.models.state import Arrays, StoredState, flatten, padded


@dataclass
class BaselineGuesses:
    commonest: int = NONE
    latest: int = NONE


class Baselines:
    def __init__(self) -> None:
        self._counts: Ints = np.zeros(0, np.int64)  # labels seen, by class
        self._guesses = as_record(BaselineGuesses())

    def process(self, labels: Ints, replaced: Ints, classes: int, out: Ints) -> None:
        """Fill two rows with predictions: the majority class so far, and the last label."""
        self._counts = padded(self._counts, classes)
        _predict_and_learn(self._guesses, self._counts, labels, replaced, out)

    def state(self) -> Arrays:
        return flatten("guesses", self._guesses) | {"counts": self._counts}

    def restore(self, stored: StoredState) -> None:
        classes = stored.length("counts", most=stored.classes)
        self._counts = stored.array("counts", padded(self._counts, classes))
        guess = range(NONE, classes)
        self._guesses = stored.load("guesses", self._guesses, commonest=guess, latest=guess)


@entry
def _predict_and_learn(
    best: BaselineGuesses, counts: Ints, labels: Ints, replaced: Ints, guesses: Ints
) -> None:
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
