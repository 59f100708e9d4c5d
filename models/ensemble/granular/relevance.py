"""How much each column counts in a distance.

A column gains when it puts an event further from the nearest granule of a wrong class than from
the nearest of the right one.
"""

import numpy as np

from granulo.models.arithmetic import clip
from granulo.models.arrays import NONE, Floats, Singles
from granulo.models.ensemble.granular.neighbours import Neighbours
from granulo.models.ensemble.granular.standardizer import MOST_GAP, Point
from granulo.models.runtime.kernel import inlined

RATE = 0.025
EARLY_BOOST = 2.0  # added to the rate's factor of 1 at the start
EARLY_STEPS = 500  # until the boost has halved
RELAXATION = 0.0005  # towards equal weights, so that a column can come back after a drift
LEAST_RELEVANCE = 0.05


@inlined
def learn_relevance(
    relevance: Floats,
    centroid: Singles,
    found: Neighbours,
    tier: int,
    point: Point,
    label: int,
    step: int,
) -> None:
    right, wrong = found.nearest[tier, label], _nearest_rival(found, tier, label)
    if right == NONE or wrong == NONE:
        return
    to_right, to_wrong = float(found.distance[right]), float(found.distance[wrong])
    columns = point.counted[: point.how_many[0]]
    boost = 1 + EARLY_BOOST / (1 + step / EARLY_STEPS)
    rate = RATE * boost * len(columns) / (to_right + to_wrong) ** 2

    before = after = 0.0
    for column in columns:
        point.ally[column], point.rival[column] = centroid[column, right], centroid[column, wrong]
        before += relevance[column]
    for column in range(len(relevance)):
        value, unit, weight = point.middle[column], point.per_deviation[column], relevance[column]
        right_gap = abs(point.ally[column] - value) * unit
        wrong_gap = abs(point.rival[column] - value) * unit
        gain = to_right * min(wrong_gap, MOST_GAP) - to_wrong * min(right_gap, MOST_GAP)
        change = weight * clip(rate * gain, 1.0) + RELAXATION * (1 - weight)
        has_say = (unit > 0) & (not np.isnan(right_gap + wrong_gap))
        relevance[column] = max(weight + change, LEAST_RELEVANCE) if has_say else weight
    for column in columns:
        after += relevance[column]

    # Columns only trade weight, and those that had no say keep theirs.
    for column in range(len(relevance)):
        relevance[column] *= before / after if point.per_deviation[column] > 0 else 1.0


@inlined
def _nearest_rival(found: Neighbours, tier: int, label: int) -> int:
    slot, least = NONE, np.inf
    for rival, distance in enumerate(found.least[tier]):
        if rival != label and distance < least:
            slot, least = found.nearest[tier, rival], distance
    return slot
