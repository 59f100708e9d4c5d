"""The last step of the mix: a weighted mean of the members' probabilities and the incumbent's.

The best weight is followed by online Newton steps on the log loss (Hazan, Agarwal and Kale, 2007).
The members never see the incumbent, so they lose nothing when it is switched off.
"""

from dataclasses import dataclass

import numpy as np

from granulo.models.arithmetic import exp, log
from granulo.models.arrays import NONE, Floats, Records
from granulo.models.ensemble.inflation import Inflation, deflated
from granulo.models.ensemble.shares import Shares
from granulo.models.odds import LEAST_PROBABILITY
from granulo.models.runtime.kernel import inlined, kernel

FIRST_WEIGHT, FIRST_VARIANCE = 0.3, 0.02
FORGETTING = 1 / 20_000  # of the variance's way back, with each label
ASSUMED_CONFIDENCE = 0.9  # of an incumbent that gives a class and no probability
LEAD_STEPS = 2048  # in 1, as a rank stores them


@dataclass
class Blend:
    weight: float = FIRST_WEIGHT  # the best for the members, as far as the labels tell
    variance: float = FIRST_VARIANCE


@kernel
def own_share(blend: Blend) -> float:
    """Less than the best weight, unless that is 1: late labels overrate a model that changes."""
    return blend.weight * blend.weight


@kernel
def stated_probability(probability: float) -> float:
    return ASSUMED_CONFIDENCE if np.isnan(probability) else probability


@inlined
def spread_answer(
    answer: Records, inflation: Inflation, shares: Shares, own: Floats, theirs: Floats
) -> float:
    """Fill in the incumbent's probability for every class. Returns what no known class can take.

    The classes that it didn't name share the rest, in the proportions of `own`.
    """
    theirs[:], rest, unnamed = -1.0, 1.0, 0.0
    for rank in answer:
        if rank.label != NONE:
            theirs[rank.label] = stated_probability(
                deflated(inflation, shares, rank.label, rank.probability)
            )
            rest -= theirs[rank.label]
    for label, chance in enumerate(theirs):
        unnamed += own[label] + LEAST_PROBABILITY if chance < 0 else 0.0
    for label, chance in enumerate(theirs):
        if chance < 0:
            theirs[label] = rest * (own[label] + LEAST_PROBABILITY) / unnamed
        theirs[label] = max(theirs[label], LEAST_PROBABILITY)
    return 0.0 if unnamed else max(rest, 0.0)


@inlined
def blend_probabilities(share: float, own: Floats, theirs: Floats, probability: Floats) -> None:
    """With a share of 0 they are the incumbent's as it gave them, which may sum to less than 1."""
    total = 0.0
    for label in range(len(probability)):
        probability[label] = share * own[label] + (1 - share) * theirs[label]
        total += probability[label]
    if share or total > 1:
        for label in range(len(probability)):
            probability[label] /= total


@inlined
def note_leads(own: Floats, theirs: Floats, ranks: Records) -> None:
    for rank in range(len(ranks)):
        label = ranks[rank].label
        if label != NONE:
            ratio = max(own[label], LEAST_PROBABILITY) / max(theirs[label], LEAST_PROBABILITY)
            ranks[rank].lead = round(LEAD_STEPS * log(ratio))


@inlined
def learn_blend(blend: Blend, ranks: Records, label: int, sign: float) -> None:
    """A `sign` of -1 takes the label back."""
    for rank in ranks:
        if rank.label == label and rank.lead:
            excess = exp(rank.lead / LEAD_STEPS) - 1
            slope = excess / (1 + blend.weight * excess)
            variance = blend.variance / (1 + blend.variance * slope * slope)
            blend.weight = min(max(blend.weight + sign * variance * slope, 0.0), 1.0)
            if sign > 0:
                blend.variance = variance + FORGETTING * (FIRST_VARIANCE - variance)
