"""A softmax over the weighted sum of the votes, trained on log loss so that it is a probability.

A vote has one weight for all classes, so a new class needs no training here.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import softmax
from granulo.models.arrays import Floats, Ints
from granulo.models.ensemble.granular.classes import CLASS_VOTES
from granulo.models.ensemble.granular.granules import TIERS
from granulo.models.ensemble.granular.neighbours import VOTES_PER_TIER
from granulo.models.runtime.kernel import inlined

GRANULE_VOTES = TIERS * VOTES_PER_TIER  # they come first
VOTES = GRANULE_VOTES + CLASS_VOTES
FIRST_WEIGHT = 0.2
RATE = 0.15
ENERGY_KEPT = 0.999
LEAST_ENERGY = 1e-3


class Combiner(NamedTuple):
    weight: Floats
    energy: Floats  # a fading sum of squared gradients, which sets each weight's step

    @classmethod
    def untrained(cls) -> "Combiner":
        return cls(np.full(VOTES, FIRST_WEIGHT), np.zeros(VOTES))


@inlined
def combine(
    combiner: Combiner, votes: Floats, class_events: Ints, scores: Floats, probability: Floats
) -> None:
    for label in range(len(scores)):
        score = 0.0
        for row in range(VOTES):
            score += combiner.weight[row] * votes[row, label]
        scores[label], probability[label] = score, score if class_events[label] else -np.inf
    softmax(probability, len(scores))


@inlined
def learn_weights(
    combiner: Combiner, votes: Floats, known: int, probability: Floats, label: int
) -> None:
    for row in range(VOTES):
        gradient = votes[row, label]
        for other in range(known):
            gradient -= probability[other] * votes[row, other]
        energy = ENERGY_KEPT * combiner.energy[row] + gradient * gradient
        change = RATE * gradient / np.sqrt(energy + LEAST_ENERGY)
        # A negative weight would learn "not the class of the last event", which is label history.
        combiner.weight[row] = max(combiner.weight[row] + change, 0.0)
        combiner.energy[row] = energy
