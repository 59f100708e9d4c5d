"""How well each box matches a sample, and which one decides."""

from typing import NamedTuple

import numpy as np

from models.arrays import NONE, Floats
from models.kernel import kernel
from models.lookout import Sample, per_span
from models.minmax.boxes import Network

UNKNOWN_GAP = 0.25  # spans between a value and a box that has none in that column


class Match(NamedTuple):
    """Working space, with a value per box."""

    # How far the membership B falls short of 1, times 2n (eq. 2).
    # That ranks boxes as B does, and is exactly 0 inside a box.
    shortfall: Floats
    distance: Floats  # squared, to the centroid (eq. 21)


@kernel
def measure(net: Network, sample: Sample, match: Match) -> None:
    _measure_shortfalls(net, sample, match.shortfall)
    if net.method.has_centroids:
        _measure_distances(net, sample, match.distance)


@kernel
def _measure_shortfalls(net: Network, sample: Sample, shortfall: Floats) -> None:
    boxes, slope = net.boxes, net.method.slope
    shortfall[: net.census.held] = 0.0
    for column, low in enumerate(sample.low):
        if np.isnan(low):
            continue
        high, unit = sample.high[column], per_span(sample, column)
        for slot in range(net.census.held):
            above = _ramp((high - boxes.high[column, slot]) * unit, slope)
            below = _ramp((boxes.low[column, slot] - low) * unit, slope)
            unknown = np.isnan(boxes.low[column, slot])
            shortfall[slot] += _ramp(UNKNOWN_GAP, slope) if unknown else above + below


@kernel
def _ramp(gap: float, slope: float) -> float:
    return min(1.0, max(0.0, slope * min(1.0, gap)))


@kernel
def _measure_distances(net: Network, sample: Sample, distance: Floats) -> None:
    distance[: net.census.held] = 0.0
    for column, value in enumerate(sample.middle):
        if not np.isnan(value):
            unit, centroids = per_span(sample, column), net.boxes.centroid[column]
            for slot in range(net.census.held):
                gap = (centroids[slot] - value) * unit
                distance[slot] += UNKNOWN_GAP**2 if np.isnan(gap) else gap**2


@kernel
def winner(net: Network, sample: Sample, match: Match) -> int:
    """The box of largest membership. Ties go to the nearest, then to the oldest."""
    best, least = NONE, np.inf
    for slot in range(net.census.held):
        if match.shortfall[slot] < least or (
            match.shortfall[slot] == least
            and _distance(net, slot, sample, match) < _distance(net, best, sample, match)
        ):
            best, least = slot, match.shortfall[slot]
    return best


@kernel
def _distance(net: Network, slot: int, sample: Sample, match: Match) -> float:
    """To the centroid, or without one, the Manhattan distance to the middle."""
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
    """The oldest box of this class with the least finite cost."""
    best, least = NONE, np.inf
    for slot in range(net.census.held):
        if cost[slot] < least and net.boxes.label[slot] == label:
            best, least = slot, cost[slot]
    return best
