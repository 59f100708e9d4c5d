"""A ring of trees, and what they say of an event.

Each tree is whole, and numbered as a heap: the root is 1, and node n leads to 2n and 2n + 1.
A split is an input and the set of its bins that go right, which serves numbers, categories and
gaps alike.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Bytes, Floats, Ints, Singles
from granulo.models.ensemble.binning import BINS
from granulo.models.runtime.kernel import entry, inlined, kernel
from granulo.models.state import padded

MOST_TREES = 128  # room is made for an even number at a time
DEPTH = 4
LEAVES = 2**DEPTH
NODES = 2 * LEAVES

Masks = NDArray[np.uint64]
Inputs = NDArray[np.uint16]


class Forest(NamedTuple):
    input: Inputs  # tree by node
    mask: Masks  # tree by node; 0 where it doesn't split
    value: Singles  # tree by node by output; above the leaves, the mean of those below
    grown_at: Ints  # by tree: the rows that the window had taken by then

    @classmethod
    def empty(cls, trees: int = 0, outputs: int = 0) -> "Forest":
        splits = np.zeros((trees, LEAVES), np.uint16), np.zeros((trees, LEAVES), np.uint64)
        return cls(
            *splits, np.zeros((trees, NODES, outputs), np.float32), np.zeros(trees, np.int64)
        )

    def with_trees(self, trees: int) -> "Forest":
        return Forest(*(padded(array, trees) for array in self))

    def with_outputs(self, outputs: int) -> "Forest":
        return self._replace(value=padded(self.value, outputs, axis=2)[..., :outputs])

    def copy_bin(self, input_id: int, source: int, target: int) -> None:
        """Send one bin of an input wherever another goes."""
        differs = (self.mask >> np.uint64(source) ^ self.mask >> np.uint64(target)) & np.uint64(1)
        self.mask[:] ^= np.where(self.input == input_id, differs << np.uint64(target), 0)


@entry
def move_splits(forest: Forest, sources: Ints) -> None:
    """`sources` has, by input, the old bin that each bin is to follow."""
    for tree in range(len(forest.mask)):
        for node in range(LEAVES):
            old, new, own = forest.mask[tree, node], np.uint64(0), sources[forest.input[tree, node]]
            for found in range(BINS):
                new |= (old >> np.uint64(own[found]) & np.uint64(1)) << np.uint64(found)
            forest.mask[tree, node] = new


@inlined
def add_trees(forest: Forest, bins: Bytes, leaves: Bytes, scores: Floats) -> None:
    """Fill in an event's leaf in each tree, and its scores."""
    leaves = leaves[: len(forest.mask)]
    leaves[:] = 1
    for _ in range(DEPTH):  # outermost, so that the processor works on many trees at once
        for tree in range(len(leaves)):
            node = np.uint64(leaves[tree])
            found = np.uint64(bins[forest.input[tree, node]])
            leaves[tree] = node + node + (forest.mask[tree, node] >> found & np.uint64(1))
    for output in range(len(scores)):
        even = odd = np.float32(0)  # two sums, since each addition waits for the last
        for tree in range(0, len(leaves), 2):
            even += forest.value[tree, leaves[tree], output]
            odd += forest.value[tree + 1, leaves[tree + 1], output]
        scores[output] = even + odd


@kernel
def descend(inputs: Inputs, masks: Masks, depth: int, bins: Bytes, nodes: Bytes) -> None:
    """Take many rows down one level of a tree.

    A split's bins are taken a run at a time, since comparing bytes vectorises and shifting doesn't.
    """
    for row in range(len(nodes)):
        nodes[row] = np.uint8(2 * nodes[row])
    for node in range(1 << depth, 2 << depth):
        start, mask = 0, masks[node]
        for end in range(BINS + 1):
            if end == BINS or not mask >> np.uint64(end) & np.uint64(1):
                if end > start:
                    _send_right(bins[inputs[node]], start, end, np.uint8(2 * node), nodes)
                start = end + 1


@kernel
def _send_right(bins: Bytes, start: int, end: int, left: np.uint8, nodes: Bytes) -> None:
    first, length = np.uint8(start), np.uint8(end - start)
    for row in range(len(nodes)):
        goes_right = (nodes[row] == left) & (np.uint8(bins[row] - first) < length)
        nodes[row] = np.uint8(nodes[row] + goes_right)


@kernel
def add_tree(
    forest: Forest, tree: int, factor: float, bins: Bytes, scores: Singles, nodes: Bytes
) -> None:
    """Add a multiple of one tree to the scores of many rows. `nodes` is working space for each."""
    nodes[:] = 1
    for depth in range(DEPTH):
        descend(forest.input[tree], forest.mask[tree], depth, bins, nodes)
    for output in range(len(scores)):
        for row in range(len(nodes)):
            scores[output, row] += np.float32(factor) * forest.value[tree, nodes[row], output]


@inlined
def credit_splits(
    forest: Forest, leaves: Bytes, output: int, factor: float, effects: Floats
) -> None:
    """Credit each split on an event's paths with the change in value that it made, by input."""
    for tree in range(len(forest.mask)):
        node = np.uint64(leaves[tree])
        for _ in range(DEPTH):
            parent = node >> np.uint64(1)
            change = forest.value[tree, node, output] - forest.value[tree, parent, output]
            effects[forest.input[tree, parent]] += factor * change
            node = parent
