"""Predicting a class from some probability on, or for some share of the events."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Singles
from granulo.models.forecasts import Request
from granulo.models.odds import odds_bin
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.state import Arrays

CHANCE_BINS = 256
LEAST_MEMORY = 2000  # events; past their memory, the counts are halved
CHOSEN_IN_MEMORY = 100
CATCH_UP = 0.05  # the part of a shortfall or an excess that the next few chosen events make good


class RecentChances(NamedTuple):
    # Of recent events, by the class's probability. None falls in the first bin, which says whose
    # counts these are: it has the class's number plus 1.
    counts: Singles
    credit: Floats  # one value: the events that could have been chosen, less those that were

    @classmethod
    def unused(cls) -> "RecentChances":
        return cls(np.zeros(CHANCE_BINS, np.float32), np.zeros(1))

    @classmethod
    def of(cls, label: int, counts: Floats) -> "RecentChances":
        chances = cls(counts.astype(np.float32), np.zeros(1))
        chances.counts[0] = label + 1
        return chances

    @staticmethod
    def stored_class(state: Arrays) -> int:
        """The class that these counts in an ensemble's state are for, or NONE."""
        return int(state["ration.counts"][0]) - 1


@inlined
def decide(request: Request, chances: RecentChances, probability: Floats, unknown: float) -> int:
    """`unknown` is the probability of classes with no name yet, for which it gives NONE."""
    label = request.label
    if not (0 <= label < len(probability) and 0 < probability[label] < 1):
        label = NONE
    elif request.share:
        if is_within_share(chances, label, request.share, probability[label], request.is_preview):
            return label
    elif probability[label] >= request.threshold:
        return label
    best, most = NONE, unknown
    for other, chance in enumerate(probability):
        if other != label and chance > most:
            best, most = other, chance
    return best


@kernel
def is_within_share(
    chances: RecentChances, label: int, share: float, chance: float, is_preview: bool
) -> bool:
    """Of the events in the bin where the share ends, as many are chosen as there is credit for."""
    if chances.counts[0] != label + 1:  # another class's probabilities say nothing of this one's
        if is_preview:
            return False
        chances.counts[:], chances.credit[0] = 0, 0
        chances.counts[0] = label + 1
    counts, own, above, total = chances.counts[1:], odds_bin(chance, CHANCE_BINS) - 1, 0.0, 0.0
    own_count = counts[own] + np.float32(1)
    for found, count in enumerate(counts):
        total += own_count if found == own else count
        above += count if found > own else 0.0
    credit = chances.credit[0] + share
    wanted = total * share * min(max(1 + CATCH_UP * credit, 0.25), 4.0)
    is_chosen = above + own_count <= wanted or (above < wanted and credit >= 1)
    if is_preview:
        return bool(is_chosen)
    counts[own], most = own_count, 4 / CATCH_UP
    chances.credit[0] = min(max(credit - is_chosen, -most), most)
    if total >= max(LEAST_MEMORY, CHOSEN_IN_MEMORY / share):
        for found in range(len(counts)):
            counts[found] /= 2
    return bool(is_chosen)
