"""Fitting one more tree to what the others get wrong in the window (Friedman, 2001).

Its splits are chosen for one class, in turn, and its leaves have a value for every output.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import clip, exp, scattered
from granulo.models.arrays import Bytes, Flags, Floats, Ints, Singles
from granulo.models.ensemble.binning import BINS
from granulo.models.ensemble.trees.forest import DEPTH, LEAVES, NODES, Forest, add_tree, descend
from granulo.models.ensemble.trees.splitting import (
    CURVATURE,
    GRADIENT,
    PENALTY,
    split_category,
    split_number,
)
from granulo.models.ensemble.window import Window
from granulo.models.runtime.kernel import entry, inlined

RATE = 0.05
DECAY = 0.991  # of all the trees, with each new one
SAMPLED_ROWS = 3000
SAMPLED_SHARE = 0.5  # at the most, so that the trees of a short window differ too
WEIGHT = 2  # after GRADIENT and CURVATURE, in the totals
MOST_LOGIT = 20.0
MOST_STEP = 10.0  # before the rate


class Scratch(NamedTuple):
    probability: Singles  # class by row
    importance: Singles  # by row
    nodes: Bytes  # by row
    rows: Ints  # that were sampled
    weight: Floats  # these two by sampled row
    slopes: Floats
    bins: Bytes  # chosen input by sampled row
    sums: Floats  # node by bin
    gains: Floats  # by node
    totals: Floats  # by node
    order: Ints  # these two by bin
    keys: Floats

    @classmethod
    def blank(cls, rows: int, outputs: int, inputs: int) -> "Scratch":
        most = min(rows, SAMPLED_ROWS + 1)
        return cls(
            np.empty((outputs + 1, rows), np.float32),
            np.empty(rows, np.float32),
            np.empty(rows, np.uint8),
            np.empty(most, np.int64),
            np.empty(most),
            np.empty((most, 2)),
            np.empty((inputs, most), np.uint8),
            np.empty((LEAVES, BINS, 2)),
            np.empty(LEAVES),
            np.empty((NODES, 3)),
            np.empty(BINS, np.int64),
            np.empty(BINS),
        )


@entry
def replace_tree(
    forest: Forest,
    window: Window,
    priors: Floats,
    inputs: Ints,
    is_category: Flags,
    number: int,
    scratch: Scratch,
) -> None:
    """Grow the tree with this number, on these inputs, in the place of the oldest."""
    tree, scores = number % len(forest.mask), window.scores[: len(priors) - 1]
    add_tree(forest, tree, -1.0, window.bins, scores, scratch.nodes)
    for plane in (forest.value.reshape(forest.value.size), scores.reshape(scores.size)):
        for i in range(len(plane)):
            plane[i] *= np.float32(DECAY)
    _find_probabilities(scores, priors, scratch)
    rows = scratch.rows[: _sample_rows(window, number, scratch)]
    _find_slopes(window, rows, number % len(priors), scratch)
    _find_splits(forest, tree, window, rows, inputs, is_category, scratch)
    for output in range(len(scores)):
        _find_slopes(window, rows, output + 1, scratch)
        _find_values(forest.value[tree, :, output], len(rows), scratch)
    add_tree(forest, tree, 1.0, window.bins, scores, scratch.nodes)


@entry
def score_again(forest: Forest, bins: Bytes, scores: Singles, nodes: Bytes) -> None:
    scores[:] = 0
    for tree in range(len(forest.mask)):
        add_tree(forest, tree, 1.0, bins, scores, nodes)


@inlined
def _find_probabilities(scores: Singles, priors: Floats, scratch: Scratch) -> None:
    probability, total = scratch.probability, scratch.importance
    probability[0] = total[:] = 1
    for output in range(len(scores)):
        prior = clip(priors[output + 1] - max(priors[0], 0.0), 2 * MOST_LOGIT)
        for row in range(len(total)):
            probability[output + 1, row] = exp(clip(prior + scores[output, row], MOST_LOGIT))
            total[row] += probability[output + 1, row]
    for label in range(len(probability)):
        for row in range(len(total)):
            probability[label, row] /= total[row]


@inlined
def _sample_rows(window: Window, number: int, scratch: Scratch) -> int:
    """By how wrong the trees are about each, and weighted back. Returns how many."""
    importance, total = scratch.importance, 0.0
    for row in range(len(importance)):
        label = window.label[row]
        wrong = 1 - scratch.probability[label, row] if label < len(scratch.probability) else 0.0
        importance[row] = wrong * window.weight[row]
        total += importance[row]
    factor = min(SAMPLED_ROWS, SAMPLED_SHARE * len(importance)) / max(total, 1e-30)
    credit, count = scattered(number), 0
    for row in range(len(importance)):
        chance = min(factor * importance[row], 1.0)
        credit += chance
        if credit >= 1:
            scratch.rows[count], scratch.weight[count] = row, window.weight[row] / chance
            credit, count = credit - 1, count + 1
    return count


@inlined
def _find_slopes(window: Window, rows: Ints, label: int, scratch: Scratch) -> None:
    for i, row in enumerate(rows):
        chance, weight = scratch.probability[label, row], scratch.weight[i]
        scratch.slopes[i, GRADIENT] = weight * ((window.label[row] == label) - chance)
        scratch.slopes[i, CURVATURE] = weight * max(chance * (1 - chance), 1e-6)


@inlined
def _find_splits(
    forest: Forest,
    tree: int,
    window: Window,
    rows: Ints,
    inputs: Ints,
    is_category: Flags,
    scratch: Scratch,
) -> None:
    """A level at a time. It leaves each sampled row's leaf in `scratch.nodes`."""
    nodes, sums, slopes, bins = (
        scratch.nodes[: len(rows)],
        scratch.sums,
        scratch.slopes,
        scratch.bins,
    )
    for position, input_id in enumerate(inputs):
        for i, row in enumerate(rows):
            bins[position, i] = window.bins[input_id, row]
    chosen, masks = forest.input[tree], forest.mask[tree]
    nodes[:], chosen[:], masks[:], scratch.gains[:] = 1, 0, 0, 0.0
    for depth in range(DEPTH):
        first, end = 1 << depth, 2 << depth
        for position, input_id in enumerate(inputs):
            sums[first:end] = 0.0
            for i in range(len(nodes)):
                sums[nodes[i], bins[position, i], GRADIENT] += slopes[i, GRADIENT]
                sums[nodes[i], bins[position, i], CURVATURE] += slopes[i, CURVATURE]
            for node in range(first, end):
                if is_category[input_id]:
                    gain, mask = split_category(sums[node], scratch.order, scratch.keys)
                else:
                    gain, mask = split_number(sums[node])
                if gain > scratch.gains[node]:
                    scratch.gains[node], chosen[node], masks[node] = gain, position, mask
        descend(chosen, masks, depth, bins, nodes)
    for node in range(LEAVES):
        chosen[node] = inputs[chosen[node]]


@inlined
def _find_values(values: Singles, rows: int, scratch: Scratch) -> None:
    """A Newton step in each leaf."""
    totals = scratch.totals
    totals[:] = 0.0
    for i, leaf in enumerate(scratch.nodes[:rows]):
        totals[leaf, GRADIENT] += scratch.slopes[i, GRADIENT]
        totals[leaf, CURVATURE] += scratch.slopes[i, CURVATURE]
        totals[leaf, WEIGHT] += scratch.weight[i]
    for leaf in range(LEAVES, NODES):
        step = totals[leaf, GRADIENT] / (totals[leaf, CURVATURE] + PENALTY)
        values[leaf] = RATE * clip(step, MOST_STEP)
    for node in range(LEAVES - 1, 0, -1):
        left, right = totals[2 * node, WEIGHT], totals[2 * node + 1, WEIGHT]
        totals[node, WEIGHT] = left + right
        mean = (left * values[2 * node] + right * values[2 * node + 1]) / (left + right)
        values[node] = mean if left + right > 0 else 0.0
