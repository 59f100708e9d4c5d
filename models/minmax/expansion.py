"""Growing a box to take in a sample."""

import numpy as np

from granulo.models.minmax.boxes import Boxes, Network
from granulo.models.preprocessing import Sample, per_span
from granulo.models.runtime.kernel import kernel


@kernel
def grown_side(boxes: Boxes, slot: int, column: int, sample: Sample) -> tuple[float, float]:
    """Return the box's ends in that column, once it has taken in the sample (eq. 4)."""
    low = np.fmin(boxes.low[column, slot], sample.low[column])
    high = np.fmax(boxes.high[column, slot], sample.high[column])
    return low, high


@kernel
def can_expand(net: Network, slot: int, sample: Sample) -> bool:
    """The size limit holds for the grown box's mean side (eq. 3), or for each side (eq. 9)."""
    boxes, limit = net.boxes, net.method.box_size
    total, longest, sides = 0.0, 0.0, 0
    for column in range(len(sample.low)):
        low, high = grown_side(boxes, slot, column, sample)
        if high > low and sample.span[column] == 0:
            return False  # nothing says yet how large a step this is
        if np.isnan(low):
            continue
        side = (high - low) * per_span(sample, column)
        total += side
        sides += 1
        # A side can be too long already, from a wide interval or because the scale has shrunk.
        if low < boxes.low[column, slot] or high > boxes.high[column, slot]:
            longest = max(longest, side)
    return longest <= limit if net.method.limits_each_side else total <= sides * limit


@kernel
def expand(boxes: Boxes, slot: int, sample: Sample) -> None:
    for column in range(len(sample.low)):
        boxes.low[column, slot], boxes.high[column, slot] = grown_side(boxes, slot, column, sample)
