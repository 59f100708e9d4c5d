"""The best split of a node on one input, from the sums of its rows in each bin.

A gradient and a curvature are rounded, and packed into one integer. So one addition sums both, and
a node's sums are exactly its parent's less its sibling's. `unit` is the integer that stands for 1.
"""

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.models.ensemble.binning import BINS, MISSING
from granulo.models.extremes import bits_of, float_of
from granulo.models.runtime.kernel import inlined, kernel

PENALTY = 0.5  # on a leaf's squared value
CATEGORY_PENALTY = 10.0  # categories can be grouped in so many ways that some always seem to help
ALL_BINS = np.uint64(2**BINS - 1)
MOST_UNITS = 2.0**30  # in all of a tree's rows, so that no sum overflows its half


@kernel
def packed(gradient: float, curvature: float, unit: float) -> int:
    """It is never 0, so a sum is 0 only where there are no rows."""
    return (int(gradient * unit) << 32) + int(curvature * unit) + 1


@kernel
def split_number(sums: Ints, unit: float, low: Ints) -> tuple[float, np.uint64]:
    """Its gain, and the bins that go right, which are those with less curvature.

    Where no row had a gap, one follows the majority. `low` is working space.
    """
    total, missing = 0, sums[MISSING]
    for found in range(MISSING):
        low[found] = total = total + sums[found]
    low[MISSING], total = total, total + missing
    gain, last = _best_cut(low, 0, total, PENALTY, unit)
    part, gaps = low[last], np.uint64(0)
    if missing:
        other_gain, other_last = _best_cut(low, missing, total, PENALTY, unit)
        if other_gain > gain:
            gain, last = other_gain, other_last
            part, gaps = low[last] + missing, _bit(MISSING)
    known = ALL_BINS if missing else ALL_BINS ^ _bit(MISSING)
    return gain, _lighter(ALL_BINS >> np.uint64(MISSING - last) | gaps, known, part, total)


@kernel
def split_category(
    sums: Ints, unit: float, low: Ints, order: Ints, keys: Floats
) -> tuple[float, np.uint64]:
    """The best set is among those with the lowest values (Fisher, 1958), so it is found by sorting.

    Categories that no row had go with the majority. The last three are working space.
    """
    present, known = 0, np.uint64(0)
    for found in range(BINS):
        if sums[found]:
            key, rank = _gradient(sums[found]) / (_curvature(sums[found]) + PENALTY * unit), present
            while rank > 0 and keys[rank - 1] > key:
                keys[rank], order[rank] = keys[rank - 1], order[rank - 1]
                rank -= 1
            keys[rank], order[rank] = key, found
            present, known = present + 1, known | _bit(found)
    if present < 2:
        return 0.0, np.uint64(0)
    total, mask = 0, np.uint64(0)
    for rank in range(present):
        low[rank] = total = total + sums[order[rank]]
    gain, last = _best_cut(low[:present], 0, total, CATEGORY_PENALTY, unit)
    for rank in range(last + 1):
        mask |= _bit(order[rank])
    return gain, _lighter(mask, known, low[last], total)


@inlined
def _best_cut(low: Ints, more: int, total: int, penalty: float, unit: float) -> tuple[float, int]:
    """The gain and position of the best of these running sums, if each has `more`."""
    best = 0
    for last in range(len(low)):
        part = low[last] + more
        fit = _fit(part, penalty * unit) + _fit(total - part, penalty * unit)
        # Its last bits give way to its position, since a maximum of integers vectorises.
        best = max(best, (bits_of(fit) & -BINS) + MISSING - last)
    return (float_of(best & -BINS) - _fit(total, PENALTY * unit)) / unit, MISSING - best % BINS


@kernel
def _lighter(mask: np.uint64, known: np.uint64, part: int, total: int) -> np.uint64:
    return mask ^ known if 2 * _curvature(part) > _curvature(total) else mask


@kernel
def _fit(sums: int, penalty: float) -> float:
    return _gradient(sums) * _gradient(sums) / (_curvature(sums) + penalty)


@kernel
def _gradient(sums: int) -> float:
    return float(np.int32(sums >> 32))


@kernel
def _curvature(sums: int) -> float:
    return float(np.int32(sums))


@kernel
def _bit(found: int) -> np.uint64:
    return np.uint64(1) << np.uint64(found)
