"""How much each feature moves the predictions: the mean size of its effect, as a reason has it."""

import numpy as np

from granulo.models.arrays import Bytes, Floats, Ints
from granulo.models.ensemble.additive import credit_inputs
from granulo.models.ensemble.mix import ADDITIVE, TREES
from granulo.models.ensemble.shares import outputs_for
from granulo.models.ensemble.tabular import Parts
from granulo.models.ensemble.trees.forest import MOST_TREES, add_trees, credit_splits
from granulo.models.runtime.kernel import entry

ROWS = 64  # of the commonest class, and as many of the others, so that a rare one counts


def reliance(parts: Parts, weights: Floats, classes: int) -> Floats:
    """Returns it at each feature's own column. `weights` are the members'."""
    binning, labels = parts.binning, parts.window.label[: parts.window.cursor.rows]
    totals, effects = np.zeros((2, len(binning.feature)))
    if (outputs := outputs_for(classes)) and len(labels):
        is_commonest = labels == np.bincount(labels).argmax()
        sides = np.flatnonzero(is_commonest), np.flatnonzero(~is_commonest)
        rows = np.concatenate([side[:: len(side) // ROWS + 1] for side in sides])
        bins = np.ascontiguousarray(parts.window.bins[:, rows].T)
        own = np.clip(labels[rows].astype(np.int64) - 1, 0, outputs - 1)
        _add_effects(parts, weights, bins, own, np.empty(MOST_TREES, np.uint8), effects, totals)
        totals /= len(rows)
    return np.bincount(binning.feature, totals, len(binning.feature)).astype(float)


@entry
def _add_effects(
    parts: Parts,
    weights: Floats,
    bins: Bytes,
    outputs: Ints,
    leaves: Bytes,
    effects: Floats,
    totals: Floats,
) -> None:
    for row, output in enumerate(outputs):
        effects[:] = 0.0
        add_trees(parts.forest, bins[row], leaves, effects[:0])
        credit_splits(parts.forest, leaves, output, weights[TREES], effects)
        credit_inputs(parts.additive, bins[row], output, weights[ADDITIVE], effects)
        for input_id, effect in enumerate(effects):
            totals[input_id] += abs(effect)
