"""Predicting a class from some probability on, or for some share of the events."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Singles
from granulo.models.forecasts import Request
from granulo.models.kernel import inlined, kernel
from granulo.models.odds import odds_bin

CHANCE_BINS = 256
LEAST_MEMORY = 2000  # events; past their memory, the counts are halved
CHOSEN_IN_MEMORY = 100
CATCH_UP = 0.05  # the part of a shortfall or an excess that the next few chosen events make good


class Ration(NamedTuple):
    counts: Singles  # of recent events, by the class's probability
    credit: Floats  # one value: the events that could have been chosen, less those that were

    @classmethod
    def unused(cls) -> "Ration":
        return cls(np.zeros(CHANCE_BINS, np.float32), np.zeros(1))


@inlined
def decide(request: Request, ration: Ration, probability: Floats, unknown: float) -> int:
    """`unknown` is the probability of classes with no name yet, for which it gives NONE."""
    label = request.label
    if not (0 <= label < len(probability) and 0 < probability[label] < 1):
        label = NONE
    elif request.share:
        if _is_within_share(ration, request.share, probability[label], request.is_preview):
            return label
    elif probability[label] >= request.threshold:
        return label
    best, most = NONE, unknown
    for other, chance in enumerate(probability):
        if other != label and chance > most:
            best, most = other, chance
    return best


@kernel
def _is_within_share(ration: Ration, share: float, chance: float, is_preview: bool) -> bool:
    """Of the events in the bin where the share ends, as many are chosen as there is credit for."""
    counts, own, above, total = ration.counts, odds_bin(chance, CHANCE_BINS), 0.0, 0.0
    own_count = counts[own] + np.float32(1)
    for found, count in enumerate(counts):
        total += own_count if found == own else count
        above += count if found > own else 0.0
    credit = ration.credit[0] + share
    wanted = total * share * min(max(1 + CATCH_UP * credit, 0.25), 4.0)
    is_chosen = above + own_count <= wanted or (above < wanted and credit >= 1)
    if is_preview:
        return bool(is_chosen)
    counts[own], most = own_count, 4 / CATCH_UP
    ration.credit[0] = min(max(credit - is_chosen, -most), most)
    if total >= max(LEAST_MEMORY, CHOSEN_IN_MEMORY / share):
        for found in range(CHANCE_BINS):
            counts[found] /= 2
    return bool(is_chosen)
