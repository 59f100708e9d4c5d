"""From a learner's probability to how often such predictions are in fact right.

Noisy or late labels make a learner too sure of itself. So a correction is learned at evenly spaced
probabilities, with straight lines between them.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import ABSENT, NONE, Floats, Ints
from granulo.models.runtime.kernel import brief_entry, kernel

STRETCHES = 10
PRIOR_LABELS = 20.0  # the worth of the belief that no correction is needed
MEMORY = 500.0  # labels, at each point


class Calibration(NamedTuple):
    correction: Floats
    labels: Floats

    @classmethod
    def untrained(cls) -> "Calibration":
        return cls(np.zeros(STRETCHES + 1), np.full(STRETCHES + 1, PRIOR_LABELS))

    def forget(self, part: float) -> None:
        self.correction[:] *= 1 - part
        self.labels[:] += part * (PRIOR_LABELS - self.labels)


@brief_entry
def calibrate(
    calibration: Calibration,
    probabilities: Floats,
    guesses: Ints,
    labels: Ints,
    replaced: Ints,
    scored: int,
    learns: bool,
) -> None:
    """Turn each probability into a confidence, in place, and then, if it `learns`, take its label.

    `scored` counts the labels before these.
    """
    for row, probability in enumerate(probabilities):
        is_scored = labels[row] >= 0 and guesses[row] != ABSENT
        if not np.isnan(probability):
            margin = 1 / (scored + 2)  # the rule of succession: nothing is ever certain
            probabilities[row] = min(max(corrected(calibration, probability), margin), 1 - margin)
            if is_scored and learns:
                learn_correction(calibration, probability, guesses[row] == labels[row], 1.0)
            if is_scored and learns and replaced[row] != NONE:
                learn_correction(calibration, probability, guesses[row] == replaced[row], -1.0)
        scored += is_scored and replaced[row] == NONE


@kernel
def learn_correction(
    calibration: Calibration, probability: float, right: bool, sign: float
) -> None:
    """A `sign` of -1 takes a label back."""
    error = sign * (right - corrected(calibration, probability))
    below, along = _place(probability)
    for point, share in ((below, 1 - along), (below + 1, along)):
        if sign > 0:
            calibration.labels[point] = min(calibration.labels[point] + share, MEMORY)
        calibration.correction[point] += share * error / calibration.labels[point]


@kernel
def corrected(calibration: Calibration, probability: float) -> float:
    below, along = _place(probability)
    correction = calibration.correction
    return float(probability + (1 - along) * correction[below] + along * correction[below + 1])


@kernel
def _place(probability: float) -> tuple[int, float]:
    """The point below the probability, and how far it lies towards the next."""
    below = min(int(probability * STRETCHES), STRETCHES - 1)
    return below, probability * STRETCHES - below
