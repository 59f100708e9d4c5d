"""Keeping what was learned of events whose outcomes can no longer be seen, such as blocked payments.

Their past would leave the window, and the trees would then take them for ordinary. So each such
event earns a credit at its score, and an old row with about that score spends one to stay. The
trees go on learning from true labels only, and nothing feeds on the model's own guesses.
"""

import numpy as np

from granulo.models.arithmetic import scattered
from granulo.models.arrays import Floats
from granulo.models.ensemble.window import Window
from granulo.models.runtime.kernel import inlined

BANDS, BAND_WIDTH = 16, 1.5  # of the highest score, in logits


@inlined
def note_unknown(credits: Floats, scores: Floats) -> None:
    most = -np.inf
    for score in scores:
        most = max(most, score)
    credits[_band(most)] += 1


@inlined
def spare_oldest(credits: Floats, window: Window) -> None:
    """Call this before the window takes a row. Those that are spared become its newest."""
    cursor, total = window.cursor, 0.0
    for band in range(BANDS):
        credits[band] *= 1 - 1 / cursor.limit  # so that they end when the blocking does
        credits[band] *= credits[band] > 0.01
        total += credits[band]
    for _ in range(cursor.rows - 1 if total and cursor.rows == cursor.limit else 0):
        most = -np.inf
        for output in range(len(window.scores)):
            most = max(most, window.scores[output, cursor.next])
        if credits[_band(most)] < max(window.weight[cursor.next], 1.0):
            return
        credits[_band(most)] -= max(window.weight[cursor.next], 1.0)
        cursor.next, cursor.added = (cursor.next + 1) % cursor.limit, cursor.added + 1


@inlined
def stand_in(probability: Floats, number: int) -> int:
    """Returns a class, each as often as it is likely."""
    rest, label = scattered(number), 0
    while label < len(probability) - 1 and rest >= probability[label]:
        rest, label = rest - probability[label], label + 1
    return label


@inlined
def _band(score: float) -> int:
    return int(min(max(score / BAND_WIDTH + BANDS // 2, 0), BANDS - 1))
