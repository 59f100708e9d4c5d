"""The best split of a node on one input, from the sums of its rows in each bin."""

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.models.ensemble.binning import BINS, MISSING
from granulo.models.runtime.kernel import kernel

GRADIENT, CURVATURE = range(2)
PENALTY = 0.5  # on a leaf's squared value
CATEGORY_PENALTY = 10.0  # categories can be grouped in so many ways that some always seem to help
ALL_BINS = np.uint64(2**BINS - 1)


@kernel
def split_number(sums: Floats) -> tuple[float, np.uint64]:
    """Its gain, and the bins that go right: the low ones, with the missing ones or without."""
    gradient, curvature = _totals(sums)
    best, mask = 0.0, np.uint64(0)
    for takes_missing in range(1 + (sums[MISSING, CURVATURE] > 0)):
        low_gradient = takes_missing * sums[MISSING, GRADIENT]
        low_curvature = takes_missing * sums[MISSING, CURVATURE]
        for found in range(MISSING):
            if sums[found, CURVATURE] > 0:
                low_gradient += sums[found, GRADIENT]
                low_curvature += sums[found, CURVATURE]
                gain = _gain(gradient, curvature, low_gradient, low_curvature, PENALTY)
                if gain > best:
                    # Where no row had a gap, one follows the majority.
                    follows = sums[MISSING, CURVATURE] == 0 and 2 * low_curvature > curvature
                    gaps = _bit(MISSING) if takes_missing or follows else np.uint64(0)
                    best, mask = gain, ALL_BINS >> np.uint64(MISSING - found) | gaps
    return best, mask


@kernel
def split_category(sums: Floats, order: Ints, keys: Floats) -> tuple[float, np.uint64]:
    """The best set is among those with the lowest values (Fisher, 1958), so it is found by sorting.

    Categories that no row had go with the majority. `order` and `keys` are working space.
    """
    present = 0
    for found in range(BINS):
        if sums[found, CURVATURE] > 0:
            key, rank = sums[found, GRADIENT] / (sums[found, CURVATURE] + PENALTY), present
            while rank > 0 and keys[rank - 1] > key:
                keys[rank], order[rank] = keys[rank - 1], order[rank - 1]
                rank -= 1
            keys[rank], order[rank] = key, found
            present += 1
    gradient, curvature = _totals(sums)
    low_gradient = low_curvature = best = 0.0
    low = mask = high = np.uint64(0)
    for found in order[:present]:
        high |= _bit(found)
    for found in order[:present]:
        low_gradient += sums[found, GRADIENT]
        low_curvature += sums[found, CURVATURE]
        low, high = low | _bit(found), high ^ _bit(found)
        gain = _gain(gradient, curvature, low_gradient, low_curvature, CATEGORY_PENALTY)
        if gain > best:
            best, mask = gain, high if 2 * low_curvature > curvature else low
    return best, mask


@kernel
def _totals(sums: Floats) -> tuple[float, float]:
    gradient = curvature = 0.0
    for found in range(BINS):
        gradient += sums[found, GRADIENT]
        curvature += sums[found, CURVATURE]
    return gradient, curvature


@kernel
def _gain(
    gradient: float, curvature: float, part_gradient: float, part_curvature: float, penalty: float
) -> float:
    rest = (gradient - part_gradient) ** 2 / (curvature - part_curvature + penalty)
    whole = gradient**2 / (curvature + PENALTY)
    return part_gradient**2 / (part_curvature + penalty) + rest - whole


@kernel
def _bit(found: int) -> np.uint64:
    return np.uint64(1) << np.uint64(found)
