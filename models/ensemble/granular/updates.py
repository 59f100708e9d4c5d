"""How an event changes a tier's granules."""

import numpy as np

from granulo.models.arrays import NONE, Floats, Singles
from granulo.models.ensemble.granular.granules import (
    COARSE,
    FINE,
    RECENT,
    TIERS,
    Granules,
    Tiers,
    claim,
)
from granulo.models.ensemble.granular.neighbours import Neighbours
from granulo.models.ensemble.granular.standardizer import MOST_GAP, Point
from granulo.models.runtime.kernel import inlined

REACH = (0.0, 0.45, 0.15)  # by tier: the mean gap, in deviations, within which a granule takes
MOST_SUPPORT = 12.0  # so that a centroid never stops following its events
LEAST_SUPPORT = 1e-6
SUPPORT_KEPT = 0.75  # by a granule that was nearer than any of the right class
BOX_SHRINK = np.float32(0.1)  # of the way to the centroid with each event, so as to follow it
NUDGE = np.float32(0.15)  # of the way to an unlabelled event
SAME_POINT, OUT_OF_REACH = 1e-3, 1e6  # distances
ARRIVED = np.float32(1e-20)  # a centroid that crept on to 0 would turn subnormal, which is slow


@inlined
def weaken_rivals(granules: Granules, found: Neighbours, label: int, classes: int) -> None:
    for tier in range(TIERS):
        for rival in range(classes):
            if found.least[tier, rival] < found.least[tier, label]:
                slot = found.nearest[tier, rival]
                granules.support[slot] = max(granules.support[slot] * SUPPORT_KEPT, LEAST_SUPPORT)


@inlined
def absorb(
    tiers: Tiers,
    found: Neighbours,
    point: Point,
    relevance: Floats,
    label: int,
    step: int,
    first: int,
) -> None:
    """From the `first` tier on, the class's nearest granule takes the event, or a new one does."""
    granules, weight = tiers.granules, _total_relevance(point, relevance)
    # Backwards, because a new granule moves those of later tiers.
    for tier in range(TIERS - 1, first - 1, -1):
        if tiers.budgets[tier] == 0:
            continue
        slot = found.nearest[tier, label]
        # The fine tier keeps what it got wrong, since that is where the boundary runs.
        is_exception = tier == FINE and slot != found.crowd[tier, 0]
        if is_exception or found.least[tier, label] > REACH[tier] * weight:
            slot = claim(tiers, tier, step)
            _start(granules, slot, point, label)
        else:
            _take(granules, slot, point)
        granules.active_at[slot] = step


@inlined
def retract(
    tiers: Tiers, distance: Singles, point: Point, relevance: Floats, replaced: int, label: int
) -> None:
    """Take an event out of the granules that took it under a label now `replaced`.

    One that had nothing else takes the new label, and is put out of reach while that is learned.
    """
    granules, weight = tiers.granules, _total_relevance(point, relevance)
    for tier in range(TIERS):
        own, least = NONE, max(REACH[tier] * weight, SAME_POINT)
        for slot in range(tiers.bounds[tier], tiers.bounds[tier + 1]):
            if granules.label[slot] == replaced and distance[slot] <= least:
                own, least = slot, distance[slot]
        if own != NONE:
            granules.support[own] = max(granules.support[own] - 1, LEAST_SUPPORT)
            if granules.events[own] > 1:
                granules.events[own] -= 1
            else:
                granules.label[own], distance[own] = label, OUT_OF_REACH


@inlined
def _total_relevance(point: Point, relevance: Floats) -> float:
    """A category counts for the whole gap of a mismatch, or few granules would be within reach."""
    total = 0.0
    for column in point.counted[: point.how_many[0]]:
        total += relevance[column] * (MOST_GAP if point.is_category[column] else 1.0)
    return total


@inlined
def nudge(granules: Granules, found: Neighbours, point: Point, label: int) -> None:
    """Move the nearest granules a little, if they have that class. Fine ones keep the boundary."""
    for tier in (RECENT, COARSE):
        slot = found.nearest[tier, label]
        if slot == NONE or slot != found.crowd[tier, 0]:
            continue
        for column in point.counted[: point.how_many[0]]:
            centroid = granules.centroid[column, slot]
            if not (np.isnan(centroid) or point.is_category[column]):
                granules.centroid[column, slot] = _towards(centroid, point, column, NUDGE)


@inlined
def _start(granules: Granules, slot: int, point: Point, label: int) -> None:
    granules.label[slot], granules.support[slot], granules.events[slot] = label, 1.0, 1
    for column in range(len(point.middle)):
        granules.low[slot, column] = point.low[column]
        granules.high[slot, column] = point.high[column]
    _set_centroid(granules, slot, point.middle)


@inlined
def _take(granules: Granules, slot: int, point: Point) -> None:
    granules.events[slot] += 1
    granules.support[slot] = min(granules.support[slot] + 1, MOST_SUPPORT)
    rate = np.float32(1 / max(granules.support[slot], 2.0))
    for column in range(len(point.middle)):
        point.ally[column] = granules.centroid[column, slot]
    for column in range(len(point.middle)):
        value, centroid = point.middle[column], point.ally[column]
        if np.isnan(value):
            continue
        low, high = granules.low[slot, column], granules.high[slot, column]
        if np.isnan(centroid):
            low = centroid = high = value
        if point.is_category[column]:  # one that comes twice running is the usual one
            point.ally[column] = value if value == high else centroid
            granules.high[slot, column] = value
            continue
        point.ally[column] = centroid = _towards(centroid, point, column, rate)
        granules.low[slot, column] = min(low + BOX_SHRINK * (centroid - low), point.low[column])
        granules.high[slot, column] = max(high + BOX_SHRINK * (centroid - high), point.high[column])
    _set_centroid(granules, slot, point.ally)


@inlined
def _set_centroid(granules: Granules, slot: int, centroid: Singles) -> None:
    for column in range(len(centroid)):
        granules.centroid[column, slot] = centroid[column]


@inlined
def _towards(centroid: np.float32, point: Point, column: int, rate: np.float32) -> np.float32:
    """A wild value pulls no harder than one at the furthest gap that counts."""
    value, limit = point.middle[column], np.float32(MOST_GAP / point.per_deviation[column])
    gap = value - centroid
    return value if abs(gap) < ARRIVED else centroid + rate * min(max(gap, -limit), limit)
