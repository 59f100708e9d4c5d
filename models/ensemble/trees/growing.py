"""Fitting one more tree to what the others get wrong in the window (Friedman, 2001).

Its splits are chosen for one class, in turn, and its leaves have a value for every output.
"""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import clip, exp, scattered
from granulo.models.arrays import Bytes, Flags, Floats, Ints, Singles
from granulo.models.ensemble.binning import BINS
from granulo.models.ensemble.trees.forest import DEPTH, LEAVES, NODES, Forest, add_tree, descend
from granulo.models.ensemble.trees.splitting import (
    MOST_UNITS,
    PENALTY,
    packed,
    split_category,
    split_number,
)
from granulo.models.ensemble.window import LEAST_ROWS, Window
from granulo.models.runtime.kernel import entry, inlined
from granulo.models.runtime.pinning import Pinned

RATE = 0.05
DECAY = 0.991  # of all the trees, with each new one
SAMPLED_ROWS = 3000
SAMPLED_SHARE = 0.5  # at the most, so that the trees of a short window differ too
CHANCE_BITS, IMPORTANCE_UNIT = 30, 2.0**40  # sums of integers are quicker, and exact
GRADIENT, CURVATURE, WEIGHT = range(3)
MOST_LOGIT = 20.0
MOST_VALUE = 0.5  # of a leaf, at the plain rate
# The plain rate suits weak signals, and with the decay it never gets a sharp one near 0 or 1. So
# where the trees tell the classes well apart, a leaf with a large, well-founded step gets more.
SURE_RATE, SHARP_LEAD = 0.15, 0.5  # it starts at this lead, as in `watch.py`, and is whole at twice
EVIDENCE = 20.0  # the squared z at which a leaf gets half of it
MOST_KEPT = 16  # working spaces

Rows = NDArray[np.uint16]


class Scratch(NamedTuple):
    """It is working space, for at least as many rows as the window has."""

    probability: Singles  # class by row
    importance: Singles  # these three by row
    chance: NDArray[np.int32]
    nodes: Bytes
    rows: Rows  # that were sampled
    weight: Floats  # these three by sampled row
    slopes: Floats
    packed: Ints
    turned: Rows  # the sampled ones that have just gone right
    bins: Bytes  # chosen input by sampled row
    sums: NDArray[np.int64]  # slot by chosen input by bin
    totals: Floats  # by node
    low: Ints  # these three by bin
    order: Ints
    keys: Floats

    @classmethod
    def blank(cls, rows: int, outputs: int, inputs: int) -> "Scratch":
        most = min(rows, SAMPLED_ROWS + 1)
        return cls(
            np.empty((outputs + 1, rows), np.float32),
            np.empty(rows, np.float32),
            np.empty(rows, np.int32),
            np.empty(rows, np.uint8),
            np.empty(rows, np.uint16),
            np.empty(most),
            np.empty((most, 2)),
            np.empty(most, np.int64),
            np.empty(most, np.uint16),
            np.empty((inputs, most), np.uint8),
            np.empty((LEAVES // 2, inputs, BINS), np.int64),
            np.empty((NODES, 3)),
            np.empty(BINS, np.int64),
            np.empty(BINS, np.int64),
            np.empty(BINS),
        )


def scratch_for(rows: int, outputs: int, inputs: int) -> Pinned[Scratch]:
    """Making one takes as long as growing a young stream's tree, so a thread's streams share it."""
    return _kept(threading.get_ident(), 1 << max(rows, LEAST_ROWS).bit_length(), outputs, inputs)


@lru_cache(MOST_KEPT)
def _kept(_thread: int, rows: int, outputs: int, inputs: int) -> Pinned[Scratch]:
    return Pinned(Scratch.blank(rows, outputs, inputs))


@entry
def replace_tree(
    forest: Forest,
    window: Window,
    priors: Floats,
    inputs: Ints,
    is_category: Flags,
    number: int,
    lead: float,
    pinned: Pinned[Scratch],
) -> None:
    """Grow the tree with this number, on these inputs, in the place of the oldest."""
    tree, scores = number % len(forest.mask), window.scores[: len(priors) - 1]
    scratch = pinned.value
    nodes = scratch.nodes[: window.cursor.rows]
    add_tree(forest, tree, -1.0, window.bins, scores, nodes)
    for plane in (forest.value.reshape(forest.value.size), scores.reshape(scores.size)):
        for i in range(len(plane)):
            plane[i] *= np.float32(DECAY)
    _find_probabilities(scores, priors, len(nodes), scratch)
    rows = scratch.rows[: _sample_rows(window, number, scratch)]
    unit = _find_slopes(window, rows, number % len(priors), scratch)
    for i in range(len(rows)):
        scratch.packed[i] = packed(scratch.slopes[i, GRADIENT], scratch.slopes[i, CURVATURE], unit)
    for position, input_id in enumerate(inputs):
        for i, row in enumerate(rows):
            scratch.bins[position, i] = window.bins[input_id, row]
    _find_splits(forest, tree, len(rows), unit, inputs, is_category, scratch)
    for output in range(len(scores)):
        _find_slopes(window, rows, output + 1, scratch)
        _find_values(forest.value[tree, :, output], len(rows), lead, scratch)
    add_tree(forest, tree, 1.0, window.bins, scores, nodes)


@entry
def score_again(forest: Forest, bins: Bytes, scores: Singles, nodes: Bytes) -> None:
    scores[:] = 0
    for tree in range(len(forest.mask)):
        add_tree(forest, tree, 1.0, bins, scores, nodes)


@inlined
def _find_probabilities(scores: Singles, priors: Floats, rows: int, scratch: Scratch) -> None:
    probability, total = scratch.probability, scratch.importance[:rows]
    probability[0, :rows] = total[:] = 1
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
    importance = scratch.importance[: window.cursor.rows]
    chance, rows, total = scratch.chance, scratch.rows, 0
    importance[:] = 0
    for label in range(len(scratch.probability)):
        for row in range(len(importance)):
            own = (np.float32(1) - scratch.probability[label, row]) * window.weight[row]
            importance[row] = own if window.label[row] == label else importance[row]
    for row in range(len(importance)):
        total += int(importance[row] * IMPORTANCE_UNIT)
    factor = min(SAMPLED_ROWS, SAMPLED_SHARE * len(importance)) * IMPORTANCE_UNIT / max(total, 1)
    for row in range(len(importance)):
        share = factor * importance[row]
        chance[row] = (min(share, 1.0) if share > 0 else 0.0) * 2**CHANCE_BITS
    credit = int(scattered(number) * 2**CHANCE_BITS)
    for row in range(len(importance)):  # a row stays if its chance completes a whole
        rows[np.uint64(credit >> CHANCE_BITS)] = row
        credit += chance[row]
    count = min(credit >> CHANCE_BITS, len(scratch.weight))
    for i in range(count):
        scratch.weight[i] = window.weight[rows[i]] * 2.0**CHANCE_BITS / chance[rows[i]]
    return count


@inlined
def _find_slopes(window: Window, rows: Rows, label: int, scratch: Scratch) -> float:
    """Returns the unit for packing them."""
    total = PENALTY
    for i, row in enumerate(rows):
        chance, weight = scratch.probability[label, row], scratch.weight[i]
        gradient = weight * ((window.label[row] == label) - chance)
        curvature = weight * max(chance * (1 - chance), 1e-6)
        scratch.slopes[i, GRADIENT], scratch.slopes[i, CURVATURE] = gradient, curvature
        total += abs(gradient) + curvature
    return MOST_UNITS / total


@inlined
def _find_splits(
    forest: Forest,
    tree: int,
    rows: int,
    unit: float,
    inputs: Ints,
    is_category: Flags,
    scratch: Scratch,
) -> None:
    """A level at a time. It leaves each sampled row's leaf in `scratch.nodes`."""
    nodes, chosen, masks = scratch.nodes[:rows], forest.input[tree], forest.mask[tree]
    nodes[:], chosen[:], masks[:], scratch.sums[:] = 1, 0, 0, 0
    for depth in range(DEPTH):
        _sum_level(depth, nodes, scratch)
        for node in range(1 << depth, 2 << depth):
            best = 0.0
            for position, input_id in enumerate(inputs):
                sums = scratch.sums[_slot(node), position]
                if is_category[input_id]:
                    gain, mask = split_category(
                        sums, unit, scratch.low, scratch.order, scratch.keys
                    )
                else:
                    gain, mask = split_number(sums, unit, scratch.low)
                if gain > best:
                    best, chosen[node], masks[node] = gain, position, mask
        descend(chosen, masks, depth, scratch.bins, nodes)
    for node in range(LEAVES):
        chosen[node] = inputs[chosen[node]]


@inlined
def _sum_level(depth: int, nodes: Bytes, scratch: Scratch) -> None:
    """Sum the rows that went right, which are usually few, and take those from their parents'."""
    sums, turned, count = scratch.sums, scratch.turned, np.uint64(0)
    for i in range(len(nodes)):
        turned[count] = i
        count += np.uint64(nodes[i] & 1)
    for i in turned[:count]:
        own, slopes = sums[np.uint8(nodes[i] >> 1)], scratch.packed[i]
        for position in range(len(own)):  # innermost, as one input's rows often share a bin
            own[position, scratch.bins[position, i]] += slopes
    for node in range((1 << depth) + 1, 2 << depth, 2):
        left, right = sums[_slot(node - 1)], sums[_slot(node)]
        for position in range(len(left)):
            for found in range(BINS):
                left[position, found] -= right[position, found]


@inlined
def _slot(node: int) -> int:
    """Of its sums. A left node takes over its parent's."""
    while node & 1 == 0:
        node >>= 1
    return node >> 1


@inlined
def _find_values(values: Singles, rows: int, lead: float, scratch: Scratch) -> None:
    """A Newton step in each leaf."""
    totals, sure_rate = scratch.totals, SURE_RATE * min(max(lead / SHARP_LEAD - 1, 0.0), 1.0)
    totals[:] = 0.0
    for i, leaf in enumerate(scratch.nodes[:rows]):
        totals[leaf, GRADIENT] += scratch.slopes[i, GRADIENT]
        totals[leaf, CURVATURE] += scratch.slopes[i, CURVATURE]
        totals[leaf, WEIGHT] += scratch.weight[i]
    for leaf in range(LEAVES, NODES):
        step = totals[leaf, GRADIENT] / (totals[leaf, CURVATURE] + PENALTY)
        evidence, size = (step * totals[leaf, GRADIENT]) ** 2, min(step * step, 1.0)
        more = sure_rate * size * size * evidence / (evidence + EVIDENCE**2)
        values[leaf] = clip((RATE + more) * step, MOST_VALUE + more)
    for node in range(LEAVES - 1, 0, -1):
        left, right = totals[2 * node, WEIGHT], totals[2 * node + 1, WEIGHT]
        totals[node, WEIGHT] = left + right
        mean = (left * values[2 * node] + right * values[2 * node + 1]) / (left + right)
        values[node] = mean if left + right > 0 else 0.0
