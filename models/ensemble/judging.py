"""Learning the mix from a label, by exponentiated gradient (Kivinen and Warmuth, 1997).

Members are judged on what they said when the event came, so late labels favour those that age well.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import exp, first_most, log, softmax
from granulo.models.arrays import NONE, Flags, Floats, Records
from granulo.models.calibration import learn_correction
from granulo.models.ensemble.mix import SILENT, Mix, member_weights, pivot_of
from granulo.models.ensemble.resting import Rest, note_losses
from granulo.models.ensemble.shares import Shares
from granulo.models.ensemble.words.member import Record, judge_words
from granulo.models.forecasts import LOGIT_STEPS, MEMBERS, MOST_RANKS, VOICES, WORDS
from granulo.models.runtime.kernel import inlined, kernel

WEIGHT_RATE, SHARPNESS_RATE = 0.01, 0.001
# The first weights suit weak signals. A stream with few labels can't wait long to overrule them.
EARLY_BOOST, EARLY_LABELS = 10.0, 500
LEAST_WEIGHT = 0.002  # so that a member can come back
LEAST_SHARPNESS, MOST_SHARPNESS = 0.1, 4.0
PIVOT_KEPT = 1 - 1 / 30_000  # with each label
LEAST_CHANCE = 0.002  # in a loss, so that no single label decides who rests


class JudgingWork(NamedTuple):
    """Working space."""

    was_heard: Flags  # these three by member
    weights: Floats
    loss_without: Floats
    probability: Floats  # these two by rank
    words: Floats

    @classmethod
    def blank(cls) -> "JudgingWork":
        weights, losses = np.empty((2, VOICES))
        return cls(np.empty(MEMBERS, np.bool_), weights, losses, *np.empty((2, MOST_RANKS)))


@inlined
def judge(
    mix: Mix,
    rest: Rest,
    words: Record,
    shares: Shares,
    ranks: Records,
    label: int,
    sign: float,
    work: JudgingWork,
) -> None:
    """On the log loss among the ranked classes. A `sign` of -1 takes the label back."""
    count, truth, voices = 0, NONE, 0
    while count < len(ranks) and ranks[count].label != NONE:
        truth = count if ranks[count].label == label else truth
        count += 1
    if count < (MOST_RANKS if truth == NONE else 2) or shares.logit[label] == -np.inf:
        return
    ranks, was_heard, probability = ranks[:count], work.was_heard, work.probability
    work.weights[WORDS] = words.trust
    for member in range(MEMBERS):
        was_heard[member] = ranks[0].logits[member] != SILENT
        voices += was_heard[member] and truth != NONE
    for member in range(MEMBERS):
        if was_heard[member] and voices > 1:
            was_heard[member] = False
            _mix_again(mix, shares, ranks, work)
            was_heard[member], work.loss_without[member] = True, _loss(probability[truth])
    _mix_again(mix, shares, ranks, work)
    for member in range(MEMBERS):
        if was_heard[member] and voices > 1:
            loss_with, loss_without = _loss(probability[truth]), work.loss_without[member]
            note_losses(rest, member, sign * loss_with, sign * loss_without)
    best = first_most(probability, count)
    if probability[best] > 0:  # it is NaN if only the incumbent knows the ranked classes
        learn_correction(mix.calibration, probability[best], best == truth, sign)
    if truth != NONE:
        rate = WEIGHT_RATE * (1 + EARLY_BOOST * max(1 - shares.total[0] / EARLY_LABELS, 0.0))
        _follow_pivot(mix, ranks, sign, work)
        for rank in range(count):
            work.words[rank] = ranks[rank].logits[WORDS] / LOGIT_STEPS
        judge_words(words, work.words, probability[:count], truth, sign)
        _learn_weights(mix, ranks, truth, rate, sign, work)


@inlined
def _follow_pivot(mix: Mix, ranks: Records, sign: float, work: JudgingWork) -> None:
    """With more than two classes it fades away."""
    curvature, logit = sign * work.probability[0] * work.probability[1] * (len(ranks) == 2), 0.0
    for member in range(MEMBERS):
        logit += work.weights[member] * ranks[1].logits[member]
    logit *= (ranks[1].label - ranks[0].label) / (LOGIT_STEPS * mix.sharpness[0])
    mix.pivot[0] = PIVOT_KEPT * mix.pivot[0] + curvature * logit
    mix.pivot[1] = max(PIVOT_KEPT * mix.pivot[1] + curvature, 0.0)


@kernel
def _loss(chance: float) -> float:
    return -log((chance + LEAST_CHANCE) / (1 + LEAST_CHANCE))


@inlined
def _mix_again(mix: Mix, shares: Shares, ranks: Records, work: JudgingWork) -> None:
    member_weights(mix, work.was_heard, work.weights)
    for rank in range(len(ranks)):
        label = ranks[rank].label
        logit = shares.logit[label] - (mix.sharpness[0] - 1) * pivot_of(mix, label)
        for member in range(VOICES):
            logit += work.weights[member] * ranks[rank].logits[member] / LOGIT_STEPS
        work.probability[rank] = logit
    softmax(work.probability, len(ranks))


@inlined
def _learn_weights(
    mix: Mix, ranks: Records, truth: int, rate: float, sign: float, work: JudgingWork
) -> None:
    """The members that were heard trade weight among themselves."""
    whole = before = after = 0.0
    for member in range(MEMBERS):
        if work.was_heard[member]:
            slope = float(ranks[truth].logits[member])
            for rank in range(len(ranks)):
                slope -= work.probability[rank] * ranks[rank].logits[member]
            slope *= sign / LOGIT_STEPS
            whole += work.weights[member] * slope
            before += mix.weight[member]
            mix.weight[member] = max(mix.weight[member] * exp(rate * slope), LEAST_WEIGHT)
            after += mix.weight[member]
    for member in range(MEMBERS):
        mix.weight[member] *= before / after if work.was_heard[member] else 1.0
    for rank in range(len(ranks)):
        error = (rank == truth) - work.probability[rank]
        whole -= sign * error * mix.sharpness[0] * pivot_of(mix, ranks[rank].label)
    sharpness = mix.sharpness[0] * exp(SHARPNESS_RATE * whole)
    mix.sharpness[0] = min(max(sharpness, LEAST_SHARPNESS), MOST_SHARPNESS)
