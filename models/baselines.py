"""Two predictors that ignore the features, and that a model has to beat to be of use."""

from dataclasses import dataclass

import numpy as np

from granulo.models.arrays import NONE, Ints
from granulo.models.kernel import as_record, kernel
from granulo.models.state import Arrays, flatten, padded, unflatten


@dataclass
class BaselineGuesses:
    commonest: int = NONE
    latest: int = NONE


class Baselines:
    def __init__(self) -> None:
        self._counts: Ints = np.zeros(0, np.int64)  # labels seen, by class
        self._favourites = as_record(BaselineGuesses())

    def process(self, labels: Ints, classes: int) -> Ints:
        """Two rows of predictions: the majority class so far, and the last label."""
        self._counts = padded(self._counts, classes)
        guesses = np.empty((2, len(labels)), np.int64)
        _predict_and_learn(self._favourites, self._counts, labels, guesses)
        return guesses

    def state(self) -> Arrays:
        return flatten("favourites", self._favourites) | {"counts": self._counts}

    def restore(self, arrays: Arrays) -> None:
        self._favourites = unflatten("favourites", self._favourites, arrays)
        self._counts = arrays["counts"].astype(np.int64)


@kernel
def _predict_and_learn(
    favourites: BaselineGuesses, counts: Ints, labels: Ints, guesses: Ints
) -> None:
    for row, label in enumerate(labels):
        guesses[0, row], guesses[1, row] = favourites.commonest, favourites.latest
        if label >= 0:
            counts[label] += 1
            favourites.latest = label
            if favourites.commonest == NONE or counts[label] > counts[favourites.commonest]:
                favourites.commonest = label
