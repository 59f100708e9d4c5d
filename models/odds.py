"""Bins for probabilities, of equal width in their logits, so as to tell small ones apart."""

import numpy as np

from granulo.models.arithmetic import log
from granulo.models.arrays import Floats
from granulo.models.runtime.kernel import kernel

LEAST_PROBABILITY = 1e-6
REACH = 14.0  # the bins' logits run from minus this to this, which is a little past the least


@kernel
def odds_bin(probability: float, bins: int) -> int:
    chance = min(max(probability, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
    return int((log(chance / (1 - chance)) + REACH) * (bins / (2 * REACH)))


def bin_edges(bins: int) -> Floats:
    """The probability at which each bin starts, and at which the last ends."""
    edges: Floats = 1 / (1 + np.exp(-np.linspace(-REACH, REACH, bins + 1)))
    return edges
