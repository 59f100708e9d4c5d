"""Which columns made the granular member prefer one class to another.

A vote is no sum over columns, so this is an estimate. The member's lead is shared among the columns
by how much nearer each puts the event to the class than to its rival.
"""

import numpy as np

from granulo.models.arrays import NONE, Floats
from granulo.models.ensemble.granular.granules import COARSE, TIERS
from granulo.models.ensemble.granular.standardizer import MOST_GAP
from granulo.models.ensemble.granular.steps import Parts, Work
from granulo.models.runtime.kernel import inlined


@inlined
def credit_columns(
    parts: Parts, work: Work, label: int, rival: int, lead: float, effects: Floats
) -> None:
    """Fill in an effect for each column. Their sizes sum to the lead's."""
    point, centroid, total = work.point, parts.tiers.granules.centroid, 0.0
    effects[:] = 0.0
    for column in point.counted[: point.how_many[0]]:
        value, nearer = point.middle[column], 0.0
        for tier in range(COARSE, TIERS):
            own, other = work.found.nearest[tier, label], work.found.nearest[tier, rival]
            if own != NONE and other != NONE:
                gap = min(
                    abs(centroid[column, own] - value) * point.per_deviation[column], MOST_GAP
                )
                far = min(
                    abs(centroid[column, other] - value) * point.per_deviation[column], MOST_GAP
                )
                nearer += 0.0 if np.isnan(far - gap) else far - gap
        centres, standard = parts.classes.centre[:, column], point.standard[column]
        nearer += abs(standard - centres[rival]) - abs(standard - centres[label])
        effects[column] = nearer * parts.relevance[column]
        total += abs(effects[column])
    for column in range(len(effects)):
        effects[column] *= abs(lead) / total if total > 0 else 0.0
