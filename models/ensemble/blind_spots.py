"""Keeping what was learned of events whose outcomes are no longer seen, such as blocked payments.

Their past would leave the window, and the trees would then take them for ordinary. So each such
event earns a credit at its score, and an old row with about that score spends one to stay. The
trees go on learning from true labels only. The other members have no window and do forget, so at
scores whose outcomes are unknown the trees speak alone.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import scattered
from granulo.models.arrays import Floats, Singles
from granulo.models.ensemble.window import Window
from granulo.models.runtime.kernel import inlined

BANDS, BAND_WIDTH = 16, 1.5  # of the trees' highest score, in logits
MEMORY = 100  # a band's events
NEGLIGIBLE = 0.01


class BlindSpots(NamedTuple):
    """Both are by band."""

    share: Floats  # of its recent events whose outcomes were unknown
    credits: Floats

    @classmethod
    def none(cls) -> "BlindSpots":
        return cls(np.zeros(BANDS), np.zeros(BANDS))


@inlined
def band_of(scores: Floats | Singles) -> int:
    most = -np.inf
    for score in scores:
        most = max(most, score)
    return int(min(max(most / BAND_WIDTH + BANDS // 2, 0), BANDS - 1))


@inlined
def note_outcome(spots: BlindSpots, band: int, is_unknown: bool) -> None:
    share = spots.share[band] + (is_unknown - spots.share[band]) / MEMORY
    spots.share[band] = share if is_unknown or share > NEGLIGIBLE / 2 else 0.0
    spots.credits[band] += is_unknown


@inlined
def spare_oldest(spots: BlindSpots, window: Window) -> None:
    """Call this before the window takes a row. Those that are spared become its newest."""
    cursor, own = window.cursor, spots.credits
    if not own.any():
        return
    for band in range(BANDS):  # they fade, so that they end when the blocking does
        own[band] *= (1 - 1 / cursor.limit) * (own[band] > NEGLIGIBLE)
    for _ in range(cursor.rows - 1 if cursor.rows == cursor.limit else 0):
        band, price = band_of(window.scores[:, cursor.next]), max(window.weight[cursor.next], 1.0)
        if own[band] < price:
            return
        own[band] -= price
        cursor.next, cursor.added = (cursor.next + 1) % cursor.limit, cursor.added + 1


@inlined
def stand_in(probability: Floats, number: int) -> int:
    """Returns a class, each as often as it is likely."""
    rest, label = scattered(number), 0
    while label < len(probability) - 1 and rest >= probability[label]:
        rest, label = rest - probability[label], label + 1
    return label
