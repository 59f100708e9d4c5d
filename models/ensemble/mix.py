"""The mix: a weighted mean of the members' logits, counted from those of the classes' shares."""

import math
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import clip, first_most, softmax
from granulo.models.arrays import Flags, Floats, Records
from granulo.models.calibration import Calibration, corrected
from granulo.models.ensemble.shares import Shares
from granulo.models.forecasts import LOGIT_STEPS, MEMBERS, VOICES, WORDS
from granulo.models.runtime.kernel import inlined
from granulo.models.state import Arrays, StoredState, flatten

ADDITIVE, TREES, GRANULES = range(MEMBERS)
FIRST_WEIGHTS = (0.25, 0.6, 0.15)
# The likeliest class's probability is corrected in full where no class has more than the first
# share, and not at all from the second: it would blur the ranking of a rare class.
BALANCED_SHARE, DOMINANT_SHARE = 0.62, 0.7
LEAST_LEAD_KEPT = 0.1  # by the likeliest class, over the next
MOST_STORED_LOGIT = 100.0
SILENT = -(2**15)  # in place of the logits of a member that was resting


class Mix(NamedTuple):
    weight: Floats  # by member; they sum to 1
    sharpness: Floats  # one value, which multiplies the mean of the logits
    calibration: Calibration
    # With two classes: fading sums of that mean logit times its curvature, and of the curvature.
    # Sharpening about their ratio keeps the mean probability. About 0, it inflates a rare class.
    pivot: Floats

    @classmethod
    def untrained(cls) -> "Mix":
        return cls(np.array(FIRST_WEIGHTS), np.ones(1), Calibration.untrained(), np.zeros(2))

    def trust_granules(self) -> None:
        """At least as much as at first, or they would take too long to earn it after a drift."""
        self.weight[GRANULES] = max(self.weight[GRANULES], FIRST_WEIGHTS[GRANULES])
        self.weight[:] /= math.fsum(self.weight)

    def state(self) -> Arrays:
        own = {"mix.weight": self.weight, "mix.sharpness": self.sharpness, "mix.pivot": self.pivot}
        return own | flatten("calibration", self.calibration)

    def restored(self, stored: StoredState) -> "Mix":
        weight = stored.array("mix.weight", self.weight)
        sharpness = stored.array("mix.sharpness", self.sharpness)
        stored.require((weight > 0).all() and 0 < sharpness[0] < np.inf, "mix", "is out of range")
        calibration = stored.load("calibration", self.calibration)
        return Mix(weight, sharpness, calibration, stored.array("mix.pivot", self.pivot))


@inlined
def member_weights(mix: Mix, is_heard: Flags, weights: Floats) -> None:
    """Fill in the factor on each member's logits, but for the words'."""
    total = 0.0
    for member in range(MEMBERS):
        total += mix.weight[member] * is_heard[member]
    for member in range(MEMBERS):
        weights[member] = mix.weight[member] * is_heard[member] * (mix.sharpness[0] / total)


@inlined
def pivot_of(mix: Mix, label: int) -> float:
    return float(mix.pivot[0] / (mix.pivot[1] + 1) if label == 1 else 0.0)


@inlined
def mix_logits(
    mix: Mix, weights: Floats, logits: Floats, shares: Shares, probability: Floats
) -> int:
    """Returns how many of the classes have had a label."""
    classes, sharpness = 0, mix.sharpness[0] if weights[:MEMBERS].any() else 1.0
    for label in range(len(probability)):
        classes += shares.logit[label] > -np.inf
        probability[label] = shares.logit[label] - (sharpness - 1) * pivot_of(mix, label)
        for member in range(VOICES):
            probability[label] += weights[member] * logits[member, label]
    softmax(probability, len(probability))
    commonest = shares.labels[first_most(shares.labels, len(probability))] / shares.total[0]
    if commonest < DOMINANT_SHARE and weights.any():
        part = min((DOMINANT_SHARE - commonest) / (DOMINANT_SHARE - BALANCED_SHARE), 1.0)
        _correct_likeliest(mix.calibration, part, probability)
    doubt = 2 / (shares.total[0] + 2)  # the rule of succession: no class is ever impossible
    for label, chance in enumerate(probability):
        if shares.logit[label] > -np.inf:
            probability[label] = chance + doubt * (1 / classes - chance)
    return classes


@inlined
def _correct_likeliest(calibration: Calibration, part: float, probability: Floats) -> None:
    """The others keep their proportions, and their places."""
    best, second, rest = first_most(probability, len(probability)), 0.0, 0.0
    for label, chance in enumerate(probability):
        if label != best:
            second, rest = max(second, chance), rest + chance
    if rest > 0:
        before, level = probability[best], second / (second + rest)
        after = before + part * (corrected(calibration, before) - before)
        after = min(
            max(after, level + LEAST_LEAD_KEPT * (before - level)), 1 - LEAST_LEAD_KEPT * rest
        )
        for label in range(len(probability)):
            probability[label] *= (1 - after) / rest
        probability[best] = after


@inlined
def note_ranks(probability: Floats, logits: Floats, is_heard: Flags, ranks: Records) -> None:
    """Fill in the likeliest classes. One that has no probability is left out."""
    count = 0
    for label, chance in enumerate(probability):
        if chance > 0 and (count < len(ranks) or chance > probability[ranks[count - 1].label]):
            count = min(count + 1, len(ranks))
            rank = count - 1
            while rank > 0 and chance > probability[ranks[rank - 1].label]:
                ranks[rank].label = ranks[rank - 1].label
                rank -= 1
            ranks[rank].label = label
    for rank in range(count):
        label = ranks[rank].label
        ranks[rank].probability = probability[label]
        for member in range(VOICES):
            logit = clip(logits[member, label] - logits[member, ranks[0].label], MOST_STORED_LOGIT)
            has_voice = member == WORDS or is_heard[member]
            ranks[rank].logits[member] = round(LOGIT_STEPS * logit) if has_voice else SILENT
