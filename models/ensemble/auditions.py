"""Which candidate inputs have earned their place.

Columns that don't help do harm, since the members find patterns in their noise. So a candidate is
kept in the window, unused, until some cut of it explains what the trees get wrong there. That is a
score test, as in a tree's split.
"""

import numpy as np

from granulo.models.arithmetic import softmax
from granulo.models.arrays import Floats, Ints
from granulo.models.ensemble.binning import BINS, MISSING
from granulo.models.ensemble.window import Window
from granulo.models.runtime.kernel import entry

LEAST_EVIDENCE = 20.0  # a squared z. The best cut of noise reaches it a few times in 10,000
ERROR, SQUARE, VARIANCE = range(3)


def earning(window: Window, priors: Floats, candidates: Ints, turn: int) -> Ints:
    """Returns those that explain the errors about one class, whose `turn` it is."""
    sums = np.zeros((len(candidates), BINS, 3))
    errors = np.empty((window.cursor.rows, 3))
    _sum_errors(window, priors, turn % len(priors), candidates, np.empty(len(priors)), errors, sums)
    below = np.roll(sums, BINS - MISSING, axis=1).cumsum(axis=1)
    below = np.concatenate([below, below - below[:, :1]], axis=1)  # gaps may go either way
    whole = below[:, MISSING : MISSING + 1]
    # Each variance is far too small somewhere: one by a lone surprise, and one where there is none.
    low, high = (side[..., SQUARE:].max(axis=2) + 0.5 for side in (below, whole - below))
    share = below[..., VARIANCE] / np.maximum(whole[..., VARIANCE], 1e-9)
    excess = below[..., ERROR] - share * whole[..., ERROR]
    evidence = excess * excess / (low * (1 - share) * (1 - share) + high * share * share)
    earned: Ints = candidates[evidence.max(axis=1) > LEAST_EVIDENCE]
    return earned


@entry
def _sum_errors(
    window: Window,
    priors: Floats,
    label: int,
    inputs: Ints,
    probability: Floats,
    errors: Floats,
    sums: Floats,
) -> None:
    """The rows from before an input came are left out, or its gaps would tell the time."""
    rows, oldest = window.cursor.rows, window.cursor.next % window.cursor.rows
    for row in range(rows):
        for other, prior in enumerate(priors):
            probability[other] = prior + (window.scores[other - 1, row] if other else 0.0)
        softmax(probability, len(priors))
        chance, weight = probability[label], window.weight[row]
        errors[row, ERROR] = error = weight * ((window.label[row] == label) - chance)
        errors[row, SQUARE] = error * error
        errors[row, VARIANCE] = weight * weight * chance * (1 - chance)
    for position, input_id in enumerate(inputs):
        bins, own, has_come = window.bins[input_id], sums[position], False
        for start, end in ((oldest, rows), (0, oldest)):
            for row in range(start, end):
                has_come |= bins[row] != MISSING
                if has_come:
                    for part in range(3):
                        own[bins[row], part] += errors[row, part]
