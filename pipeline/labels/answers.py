"""A late label is judged against what was predicted when its event came."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Flags, Floats, Ints
from granulo.pipeline.labels.join import Waiting


class Joins(NamedTuple):
    """The rows of a batch that involve a late label."""

    waiting: dict[int, Waiting]  # events whose label is still to come
    labelled: dict[int, Waiting]  # earlier events, repeated now that it has

    def recall(self, guesses: Ints, probabilities: Floats) -> Flags:
        """Keep the waiting rows' answers, and put the repeats' back. Returns which are repeats."""
        if self.waiting:
            rows = list(self.waiting)
            answers = guesses[:, rows].T.tolist(), probabilities[:, rows].T.tolist()
            for waiting, own_guesses, own in zip(self.waiting.values(), *answers, strict=True):
                waiting.guesses, waiting.probabilities = own_guesses, own
        is_repeat = np.zeros(guesses.shape[1], np.bool_)
        if self.labelled:
            rows, earlier = list(self.labelled), self.labelled.values()
            guesses.T[rows] = [waiting.guesses for waiting in earlier]
            probabilities.T[rows] = [waiting.probabilities for waiting in earlier]
            is_repeat[rows] = True
        return is_repeat
