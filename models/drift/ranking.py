"""Whether a model still ranks the events of rare classes above those of the dominant one.

Accuracy can't tell: naming the dominant class every time would keep it high. So each event of
another class counts as an error here unless it was ranked above most recent dominant ones.
"""

from dataclasses import dataclass

import numpy as np

from granulo.models.arrays import NONE, Records, Singles
from granulo.models.runtime.kernel import inlined

COMPARED = 64  # recent events of the dominant class
MISSED_SHARE = 0.25  # of those, that may be ranked at least as high. By chance, 75% are missed
# The lead grows where a class has over two thirds of the labels.
LOSS, LEAST_LEAD, MOST_LEAD = 2, 20, 200


@dataclass
class Dominant:
    """The majority vote of Boyer and Moore, with a higher bar."""

    label: int = NONE
    lead: int = 0
    events: int = 0  # since it took the lead


@inlined
def follow_dominant(dominant: Dominant, label: int) -> None:
    if not dominant.lead and label != dominant.label:
        dominant.label, dominant.events = label, 0
    step = 1 if label == dominant.label else -LOSS
    dominant.lead = min(max(dominant.lead + step, 0), MOST_LEAD)
    dominant.events += label == dominant.label


@inlined
def judge_rank(dominant: Dominant, recent: Singles, ranks: Records, label: int) -> int:
    """1 for a miss, 0 for a hit, and NONE for an event that says nothing."""
    chance = np.float32(np.nan if ranks[0].label == NONE else 0)
    for rank in ranks:
        chance = rank.probability if rank.label == dominant.label else chance
    if label == dominant.label:
        recent[dominant.events % COMPARED] = chance
    if label == dominant.label or dominant.events < COMPARED or dominant.lead < LEAST_LEAD:
        return NONE
    rivals = others = 0
    for other in recent:
        rivals, others = rivals + (other <= chance), others + (other > chance)
    return NONE if rivals + others < COMPARED else int(rivals > MISSED_SHARE * COMPARED)
