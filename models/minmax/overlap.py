"""How FMM, EFMM and KNEFMM find and remove the overlap between boxes of different classes.

In one column, `[a, b]` is the box that has just grown and `[c, d]` the other.
"""

import numpy as np

from granulo.models.arrays import NONE, Floats
from granulo.models.minmax.boxes import Network
from granulo.models.minmax.settings import Overlap
from granulo.models.preprocessing import Sample, per_span
from granulo.models.runtime.kernel import inlined, kernel

CLEARANCE = 1e-6  # of a side that is cut back from a flat one, which it would else still hold


@kernel
def overlaps(test: Overlap, a: float, b: float, c: float, d: float) -> bool:
    """Say whether the sides overlap in a way that the test knows how to contract."""
    if test == Overlap.FOUR_CASES:
        return a < c < b < d or c < a < d < b or a < c < d < b or c < a < b < d
    return a < d and c < b  # what EFMM's nine cases come to


@kernel
def contracted(
    a: float, b: float, c: float, d: float, grew_up: bool, clearance: float
) -> tuple[float, float, float, float]:
    """Staggered sides meet halfway; of nested ones, the outer gives up its shorter end.

    Identical sides count as staggered, with the grown box below if the sample is at its top.
    """
    identical = a == c and b == d
    if (a < c and b < d) or (identical and grew_up):
        return a, (b + c) / 2, (b + c) / 2, d
    if (c < a and d < b) or identical:
        return (a + d) / 2, b, c, (a + d) / 2
    if a <= c and d <= b:
        past = clearance * (b - a) if c == d else 0.0
        return (d + past, b, c, d) if d - a < b - c else (a, c - past, c, d)
    past = clearance * (d - c) if a == b else 0.0
    return (a, b, c, a - past) if d - a < b - c else (a, b, b + past, d)


@kernel
def separate(net: Network, grown: int, sample: Sample) -> None:
    """Contract the grown box and each box of another class that it overlaps, oldest first."""
    low, high, test = net.boxes.low, net.boxes.high, net.method.overlap
    clearance = CLEARANCE if test == Overlap.FLAT_SIDES else 0.0
    for other in range(net.counts.held):
        if net.boxes.label[other] == sample.label:
            continue
        cut = _shallowest_column(test, low, high, grown, other, sample)
        if cut != NONE:
            a, b, c, d = low[cut, grown], high[cut, grown], low[cut, other], high[cut, other]
            low[cut, grown], high[cut, grown], low[cut, other], high[cut, other] = contracted(
                a, b, c, d, sample.high[cut] == b, clearance
            )


@inlined
def _shallowest_column(
    test: Overlap, low: Floats, high: Floats, grown: int, other: int, sample: Sample
) -> int:
    """Find where the boxes overlap least, if they overlap in every column."""
    cut, least = NONE, np.inf
    for column in range(len(low)):
        a, b = low[column, grown], high[column, grown]
        c, d = low[column, other], high[column, other]
        if overlaps(test, a, b, c, d):
            depth = min(b - c, d - a) * per_span(sample, column)
            if depth < least:
                cut, least = column, depth
        elif _keeps_apart(test, a, b, c, d):
            return NONE
    return cut


@kernel
def _keeps_apart(test: Overlap, a: float, b: float, c: float, d: float) -> bool:
    """Say whether sides that can't be contracted prove that the boxes don't overlap."""
    if np.isnan(a) or np.isnan(c):
        return False
    flat_and_meeting = (a == b or c == d) and a <= d and c <= b
    return not (test == Overlap.FLAT_SIDES and flat_and_meeting)
