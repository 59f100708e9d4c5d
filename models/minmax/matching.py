"""How well each box matches a sample, and which one decides."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats
from granulo.models.minmax.boxes import Network
from granulo.models.preprocessing import Sample, per_span
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.scale import UNKNOWN_GAP, squared_gap
from granulo.models.store import whole_lines


class Match(NamedTuple):
    """This is working space, with a value per box."""

    # How far the membership B falls short of 1, times 2n (eq. 2).
    # That ranks boxes as B does, and is exactly 0 inside a box.
    shortfall: Floats
    distance: Floats  # squared, to the centroid (eq. 21)


@kernel
def measure(net: Network, sample: Sample, match: Match) -> None:
    # Measuring a few empty slots is quicker than a remainder that is not vectorised.
    slots = min(whole_lines(net.counts.held), len(net.boxes.id))
    _measure_shortfalls(net, sample, match.shortfall[:slots])
    if net.method.has_centroids:
        _measure_distances(net, sample, match.distance[:slots])


@inlined
def _measure_shortfalls(net: Network, sample: Sample, shortfall: Floats) -> None:
    boxes, slope = net.boxes, net.method.slope
    shortfall[:] = 0.0
    for column, low in enumerate(sample.low):
        if np.isnan(low):
            continue
        high, unit = sample.high[column], per_span(sample, column)
        for slot in range(len(shortfall)):
            above, below = high - boxes.high[column, slot], boxes.low[column, slot] - low
            known = _ramp(above * unit, slope) + _ramp(below * unit, slope)
            # Testing only one would make the other's load wait for the result.
            shortfall[slot] += _ramp(UNKNOWN_GAP, slope) if np.isnan(above + below) else known


@kernel
def _ramp(gap: float, slope: float) -> float:
    return min(1.0, max(0.0, slope * min(1.0, gap)))


@inlined
def _measure_distances(net: Network, sample: Sample, distance: Floats) -> None:
    distance[:] = 0.0
    for column, value in enumerate(sample.middle):
        if not np.isnan(value):
            unit, centroids = per_span(sample, column), net.boxes.centroid[column]
            for slot in range(len(distance)):
                distance[slot] += squared_gap(centroids[slot], value, unit)


@kernel
def winner(net: Network, sample: Sample, match: Match) -> int:
    """Find the box of largest membership. Ties go to the nearest, then to the oldest."""
    best, least = NONE, np.inf
    for slot in range(net.counts.held):
        if match.shortfall[slot] < least or (
            match.shortfall[slot] == least
            and _distance(net, slot, sample, match) < _distance(net, best, sample, match)
        ):
            best, least = slot, match.shortfall[slot]
    return best


@inlined
def _distance(net: Network, slot: int, sample: Sample, match: Match) -> float:
    """Measure to the centroid, or without one, the Manhattan distance to the middle."""
    if net.method.has_centroids:
        return float(match.distance[slot])
    total = 0.0
    for column, value in enumerate(sample.middle):
        gap = abs((net.boxes.low[column, slot] + net.boxes.high[column, slot]) / 2 - value)
        if not np.isnan(gap):
            total += gap * per_span(sample, column)
    return total


@kernel
def best_of_class(net: Network, label: int, cost: Floats) -> int:
    """Find the oldest box of this class with the least finite cost."""
    best, least = NONE, np.inf
    for slot in range(net.counts.held):
        if cost[slot] < least and net.boxes.label[slot] == label:
            best, least = slot, cost[slot]
    return best
