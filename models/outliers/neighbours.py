"""How far an event is from a small sample of recent ones, which assumes no shape of the data.

The sample is split into groups, and the distance is the mean of those to each group's nearest point
(Ting et al., "Defying the gravity of learning curve", 2017). An outlier in it would hide the
others like it, so groups are small, and the farthest events don't join. A distance is a sum over
the features, which says who is to blame.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import scattered
from granulo.models.arrays import Flags, Floats, Singles
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.state import padded

POINTS, GROUPS = 256, 8  # a point's group is its slot, modulo the second
MOST_RANK = 0.9  # of an event that may join a full sample
MEMORY = 4096  # events that a point outlasts, on average
MISMATCH = 0.5  # between two categories: about the gap between two random numbers
MOST_GAP = 2.0**20
MOST_WEIGHT = 1e30


class Sample(NamedTuple):
    """A row per feature."""

    points: Singles  # NaN where one is missing, or has yet to be filled
    median: Singles
    weight: Singles  # one over the range of the inner four fifths; 0 until it has had a value
    most_gap: Singles

    @classmethod
    def empty(cls) -> "Sample":
        return cls(np.empty((0, POINTS), np.float32), *np.empty((3, 0), np.float32))

    def with_features(self, count: int) -> "Sample":
        return Sample(
            padded(self.points, count, fill=np.nan), *(padded(a, count) for a in self[1:])
        )


@inlined
def distance_to(sample: Sample, held: int, values: Floats, sums: Singles) -> float:
    """It leaves the distance to each point in `sums`, which has twice that room."""
    for slot in range(POINTS):
        sums[slot] = 0 if slot < held else np.inf
    for feature, value in enumerate(values):
        if not np.isnan(value):
            own, median = np.float32(value), sample.median[feature]
            weight, most = sample.weight[feature], sample.most_gap[feature]
            for slot in range(POINTS):
                sums[slot] += _gap(own, sample.points[feature, slot], median, weight, most)
    least, width, total = sums[POINTS:], POINTS // 2, 0.0
    for slot in range(width):
        least[slot] = min(sums[slot], sums[slot + width])
    while width > GROUPS:  # folding in half vectorises, and a search of each group doesn't
        width //= 2
        for slot in range(width):
            least[slot] = min(least[slot], least[slot + width])
    for group in range(GROUPS):
        total += least[group]
    return total / GROUPS


@inlined
def credit_features(sample: Sample, values: Floats, sums: Singles, shares: Floats) -> None:
    """Fill in each feature's part of the distance that was last measured."""
    shares[:] = 0.0
    for group in range(GROUPS):
        slot = _nearest(sums, group)
        for feature, value in enumerate(values):
            if not np.isnan(value):
                point, median = sample.points[feature, slot], sample.median[feature]
                weight, most = sample.weight[feature], sample.most_gap[feature]
                shares[feature] += _gap(np.float32(value), point, median, weight, most)


@inlined
def offer(sample: Sample, events: int, values: Floats, rank: float) -> None:
    """Reservoir sampling that forgets. `events` came before this one."""
    slot = events if events < POINTS else int(scattered(events) * min(events, MEMORY))
    if slot < POINTS and (events < POINTS or rank < MOST_RANK):
        for feature, value in enumerate(values):
            sample.points[feature, slot] = value


@kernel
def fit_scales(sample: Sample, is_category: Flags, values: Floats, ordered: Singles) -> bool:
    """Returns whether one of this event's features has just got its first weight.

    Where the sample has one value, any other counts as a different category.
    """
    has_new_feature = False
    for feature in range(len(is_category)):
        count = _sort_present(sample.points[feature], ordered)
        if count:
            has_new_feature |= not (sample.weight[feature] or np.isnan(values[feature]))
            sample.median[feature] = ordered[count // 2]
            width = 0.0 if is_category[feature] else _width(ordered[:count])
            sample.weight[feature] = min(1 / width, MOST_WEIGHT)
            sample.most_gap[feature] = MOST_GAP if width else MISMATCH
    return has_new_feature


@inlined
def _gap(
    value: np.float32, point: np.float32, median: np.float32, weight: np.float32, most: np.float32
) -> np.float32:
    """A point's missing value counts as the median, or that point would be near everything."""
    gap = abs(value - (point if point == point else median)) * weight
    return gap if gap < most else most


@inlined
def _nearest(sums: Singles, group: int) -> int:
    nearest, least = group, sums[group]
    for rank in range(1, POINTS // GROUPS):
        slot = group + rank * GROUPS
        nearest, least = slot if sums[slot] < least else nearest, min(sums[slot], least)
    return nearest


@inlined
def _sort_present(points: Singles, ordered: Singles) -> int:
    """By counting those below each, which vectorises. Equals leave gaps, which are then filled."""
    ordered[:POINTS], count = np.nan, 0
    for point in points:
        if not np.isnan(point):
            below = np.int32(0)
            for slot in range(POINTS):
                below = np.int32(below + (points[slot] < point))
            ordered[below], count = point, count + 1
    for at in range(1, count):
        ordered[at] = ordered[at - 1] if np.isnan(ordered[at]) else ordered[at]
    return count


@inlined
def _width(ordered: Singles) -> float:
    """A feature that is nearly always the same has no inner range. Its other values stand in.

    The geometric mean of their gap and the mean gap makes them unusual, but not overwhelmingly.
    """
    tenth, median = len(ordered) // 10, ordered[len(ordered) // 2]
    inner = np.float64(ordered[len(ordered) - 1 - tenth] - ordered[tenth])
    total, others = 0.0, 0
    for value in ordered:
        total, others = total + abs(value - median), others + (value != median)
    return float(max(inner, total / np.sqrt(max(others, 1) * len(ordered))))
