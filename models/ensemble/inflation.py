"""Undoing what class weights have done to an incumbent's probabilities.

Weights multiply a class's odds by a constant, so each class has an intercept, which a Kalman filter
follows. One that wandered would blur the ranking of a rare class. So it counts only once it is
clearly more than chance, and more than a model of the right level would have.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import clip, exp
from granulo.models.arrays import NONE, Floats, Records
from granulo.models.ensemble.shares import Shares
from granulo.models.runtime.kernel import inlined
from granulo.models.state import padded

FIRST_VARIANCE, FORGETTING = 0.5, 1 / 20_000  # the second with each label
DEVIATIONS, HARMLESS, RAMP = 3.0, 0.5, 0.3  # it counts from the first two's sum, and then more
MOST_SHIFT = 7.0


class Inflation(NamedTuple):
    """By class."""

    shift: Floats  # to add to the incumbent's log odds
    variance: Floats

    @classmethod
    def none(cls) -> "Inflation":
        return cls(np.empty(0), np.empty(0))

    def with_classes(self, classes: int) -> "Inflation":
        shift, variance = (
            padded(self.shift, classes),
            padded(self.variance, classes, 0, FIRST_VARIANCE),
        )
        return Inflation(shift[:classes], variance[:classes])


@inlined
def deflated(inflation: Inflation, shares: Shares, label: int, probability: float) -> float:
    """Weights favour the rarer classes. A shift the other way is a drift, and may well pass."""
    shift = inflation.shift[label]
    if (shift < 0) != (2 * shares.labels[label] < shares.total[0]):
        return probability
    clear = abs(shift) - DEVIATIONS * np.sqrt(inflation.variance[label]) - HARMLESS
    return _shifted(probability, shift * min(clear / RAMP, 1.0)) if clear > 0 else probability


@inlined
def learn_inflation(
    inflation: Inflation, answer: Records, label: int, replaced: int, known: int
) -> None:
    """Only for the classes that are `known` from labels."""
    for rank in answer:
        if 0 <= rank.label < known and 0 < rank.probability < 1:
            own = rank.label
            chance, variance = (
                _shifted(rank.probability, inflation.shift[own]),
                inflation.variance[own],
            )
            if replaced == NONE:
                variance /= 1 + variance * chance * (1 - chance)
                inflation.variance[own] = min(variance * (1 + FORGETTING), FIRST_VARIANCE)
            error = (own == label) - (chance if replaced == NONE else own == replaced)
            inflation.shift[own] = clip(inflation.shift[own] + variance * error, MOST_SHIFT)


@inlined
def _shifted(probability: float, shift: float) -> float:
    odds = probability * exp(shift)
    return odds / (odds + 1 - probability)
