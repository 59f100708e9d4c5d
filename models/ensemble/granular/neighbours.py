"""Which granules are near an event, and how each tier votes."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Ints, Singles
from granulo.models.ensemble.granular.granules import (
    COARSE,
    FINE,
    RECENT,
    TIERS,
    Granules,
    Tiers,
)
from granulo.models.ensemble.granular.ranking import (
    ShortKeys,
    least_by_label,
    least_slots,
)
from granulo.models.ensemble.granular.standardizer import MOST_GAP, Point
from granulo.models.runtime.kernel import inlined, kernel

UNKNOWN_GAP = 1.0  # deviations between a value and a granule that has none in that column
LEAST_DISTANCE = 1e-6  # votes divide by distances
CROWD = 8  # granules
VOTES_PER_TIER = 3


class Neighbours(NamedTuple):
    """Working space."""

    distance: Singles  # to each granule
    keys: ShortKeys  # for ranking those distances
    nearest: Ints  # tier by class: the slot of its nearest granule, or NONE
    least: Floats  # tier by class: the distance to that granule, or infinity
    crowd: Ints  # tier by rank: the slots of its nearest granules, then NONE

    @classmethod
    def blank(cls, slots: int, classes: int) -> "Neighbours":
        return cls(
            np.empty(slots, np.float32),
            np.empty(slots, np.uint32),
            np.empty((TIERS, classes), np.int64),
            np.empty((TIERS, classes)),
            np.empty((TIERS, CROWD), np.int64),
        )


class Ruler(NamedTuple):
    """How one column of an event adds to a distance."""

    value: np.float32
    unit: np.float32
    most: np.float32
    unknown: np.float32


@inlined
def measure(centroid: Singles, point: Point, relevance: Floats, distance: Singles) -> None:
    """The sum over columns of the gap in deviations, weighted by relevance."""
    distance[:] = LEAST_DISTANCE
    columns = point.counted[: point.how_many[0]]
    # Three columns a pass spare two loads and stores of each sum, and add in the same order.
    singly = len(columns) % 3
    for column in columns[:singly]:
        ruler = _ruler(point, relevance, column)
        for slot in range(len(distance)):
            distance[slot] += _gap(centroid[column, slot], ruler)
    for i in range(singly, len(columns), 3):
        a, b, c = columns[i], columns[i + 1], columns[i + 2]
        ruler_a, ruler_b = _ruler(point, relevance, a), _ruler(point, relevance, b)
        ruler_c = _ruler(point, relevance, c)
        for slot in range(len(distance)):
            total = distance[slot] + _gap(centroid[a, slot], ruler_a)
            total += _gap(centroid[b, slot], ruler_b)
            distance[slot] = total + _gap(centroid[c, slot], ruler_c)


@inlined
def _ruler(point: Point, relevance: Floats, column: int) -> Ruler:
    weight = relevance[column]
    unit = np.float32(weight * point.per_deviation[column])
    most, unknown = np.float32(weight * MOST_GAP), np.float32(weight * UNKNOWN_GAP)
    return Ruler(point.middle[column], unit, most, unknown)


@kernel
def _gap(centroid: np.float32, ruler: Ruler) -> np.float32:
    gap = abs(centroid - ruler.value) * ruler.unit
    gap = ruler.most if gap > ruler.most else gap
    return ruler.unknown if np.isnan(gap) else gap


@inlined
def search(tiers: Tiers, tier: int, found: Neighbours) -> None:
    nearest, least, crowd = found.nearest[tier], found.least[tier], found.crowd[tier]
    start, end = tiers.bounds[tier], tiers.bounds[tier + 1]
    distance, leading = found.distance[start:end], crowd[: end - start]
    crowd[:] = NONE
    least_slots(distance, found.keys, leading)
    least_by_label(distance, tiers.granules.label[start:end], leading, nearest)
    for rank in range(len(leading)):
        leading[rank] += start
    for label, position in enumerate(nearest):
        nearest[label] = NONE if position == NONE else start + position
        least[label] = np.inf if position == NONE else distance[position]


@inlined
def vote(granules: Granules, found: Neighbours, classes: int, votes: Floats) -> None:
    """Fill three rows of `votes` for each tier.

    The first two say how near each class is, against the tier's nearest granule and against the
    nearest of any tier. The third is each class's share of the crowd.
    """
    overall = np.inf
    for slot in found.crowd[:, 0]:
        if slot != NONE:
            overall = min(overall, found.distance[slot])

    for tier in range(TIERS):
        rows = votes[VOTES_PER_TIER * tier : VOTES_PER_TIER * (tier + 1)]
        rows[:] = 0.0
        crowd = found.crowd[tier]
        if crowd[0] == NONE:
            continue
        own, total = found.distance[crowd[0]], 0.0
        for slot in crowd:
            if slot != NONE:
                weight = np.sqrt(granules.support[slot]) / found.distance[slot]
                rows[2, granules.label[slot]] += weight
                total += weight
        for label in range(classes):
            rows[0, label] = 2 * (own / found.least[tier, label]) ** 2
            rows[1, label] = 2 * (overall / found.least[tier, label]) ** 2
            rows[2, label] /= total


@inlined
def deciding(granules: Granules, found: Neighbours, label: int) -> int:
    """The id of the class's nearest granule. Recent ones come last, as they are soon gone."""
    tier = COARSE if found.least[COARSE, label] <= found.least[FINE, label] else FINE
    slot = found.nearest[tier, label]
    if slot == NONE:
        slot = found.nearest[RECENT, label]
    return NONE if slot == NONE else int(granules.id[slot])
