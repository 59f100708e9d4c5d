"""Finding and removing the overlap between two boxes of different classes.

In one column, `[a, b]` is the box that has just grown and `[c, d]` the other.
"""

import numpy as np

from models.arrays import NONE
from models.kernel import kernel
from models.lookout import Sample, per_span
from models.minmax.boxes import Boxes


@kernel
def overlaps(a: float, b: float, c: float, d: float) -> bool:
    """Simpson's four cases, all strict: a shared end point or a side of no width is none."""
    return a < c < b < d or c < a < d < b or a < c < d < b or c < a < b < d


@kernel
def contracted(a: float, b: float, c: float, d: float) -> tuple[float, float, float, float]:
    """Staggered sides meet halfway; of nested ones, the outer gives up its shorter end."""
    if a < c and b < d:
        return a, (b + c) / 2, (b + c) / 2, d
    if c < a and d < b:
        return (a + d) / 2, b, c, (a + d) / 2
    if a < c:
        return (d, b, c, d) if d - a < b - c else (a, c, c, d)
    return (a, b, c, a) if d - a < b - c else (a, b, b, d)


@kernel
def separate(boxes: Boxes, grown: int, other: int, sample: Sample) -> None:
    """If the boxes overlap in every column, contract the one in which they overlap least."""
    low, high = boxes.low, boxes.high
    cut, least = NONE, np.inf
    for column in range(len(low)):
        a, b, c, d = (
            low[column, grown],
            high[column, grown],
            low[column, other],
            high[column, other],
        )
        if np.isnan(a) or np.isnan(c):
            continue
        if not overlaps(a, b, c, d):
            return
        depth = min(b - c, d - a) * per_span(sample, column)
        if depth < least:
            cut, least = column, depth
    if cut != NONE:
        low[cut, grown], high[cut, grown], low[cut, other], high[cut, other] = contracted(
            low[cut, grown], high[cut, grown], low[cut, other], high[cut, other]
        )
