"""scikit-learn's random forest as plain arrays, so that it is stored without pickle."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import NONE, Floats, Ints
from granulo.models.ecfmm.descriptors import DESCRIPTORS
from granulo.models.ecfmm.settings import MEMBERS
from granulo.models.runtime.kernel import kernel
from granulo.models.state import StoredState

Indices = NDArray[np.int32]

BYTES_PER_ROW = 2 * (3 * 4 + 8) + 4 + 8  # in a tree, a row makes at most two nodes and a vote


class Forest(NamedTuple):
    """It holds all trees' nodes, end to end. A leaf's votes run from `left` up to `right`."""

    classes: Indices  # those that it was fitted on
    root: Indices  # by tree
    column: Indices  # by node; NONE in a leaf
    left: Indices
    right: Indices
    vote_class: Indices  # by vote, as a position in `classes`
    threshold: Floats  # by node
    vote_share: Floats

    @classmethod
    def empty(cls) -> "Forest":
        return cls._of_size(0, 0, 0, 0)

    @classmethod
    def restored(cls, stored: StoredState) -> "Forest":
        sizes = [
            stored.length(f"forest.{name}") for name in ("classes", "root", "left", "vote_class")
        ]
        classes, _, nodes, votes = sizes
        forest = stored.load(
            "forest",
            cls._of_size(*sizes),
            classes=range(stored.classes),
            root=range(nodes),
            column=range(NONE, MEMBERS * DESCRIPTORS),
            vote_class=range(classes),
        )
        children = np.array([forest.left, forest.right])
        lead_down = (children > np.arange(nodes)) & (children < nodes)
        fits = np.where(forest.column == NONE, children <= votes, lead_down).all()
        stored.require(fits, "forest", "has a node that leads nowhere")
        return forest

    @classmethod
    def _of_size(cls, classes: int, trees: int, nodes: int, votes: int) -> "Forest":
        indices = (np.empty(n, np.int32) for n in (classes, trees, nodes, nodes, nodes, votes))
        return cls._make([*indices, np.empty(nodes), np.empty(votes)])


def grow(descriptors: Ints, labels: Ints, columns: Ints, trees: int, seed: int) -> Forest:
    """Fit on these columns only. The forest still takes whole rows."""
    from sklearn.ensemble import RandomForestClassifier  # takes a second

    fitted = RandomForestClassifier(trees, random_state=seed)
    with warnings.catch_warnings():
        # It takes many rare classes for a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted.fit(descriptors[:, columns], labels)

    parts, nodes, votes = [], 0, 0
    for estimator in fitted.estimators_:
        parts.append(_tree_arrays(estimator.tree_, columns, nodes, votes))
        nodes, votes = nodes + estimator.tree_.node_count, votes + len(parts[-1][-1])
    *indices, threshold, vote_share = map(np.concatenate, zip(*parts, strict=True))
    compact = [array.astype(np.int32) for array in (fitted.classes_, *indices)]
    return Forest._make([*compact, threshold, vote_share])


def _tree_arrays(tree: Any, columns: Ints, first_node: int, first_vote: int) -> list[NDArray[Any]]:
    """Return a tree's part of each of the forest's arrays, from `root` on."""
    is_leaf = tree.children_left < 0
    shares = tree.value[:, 0]
    has_vote = (shares > 0) & is_leaf[:, None]
    votes = has_vote.sum(axis=1)
    votes_end = first_vote + votes.cumsum()
    return [
        np.array([first_node]),
        np.where(is_leaf, NONE, columns[np.maximum(tree.feature, 0)]),
        np.where(is_leaf, votes_end - votes, first_node + tree.children_left),
        np.where(is_leaf, votes_end, first_node + tree.children_right),
        has_vote.nonzero()[1],
        tree.threshold,
        shares[has_vote],
    ]


@kernel
def probabilities(forest: Forest, row: Ints, out: Floats) -> None:
    """Fill `out` with the probability of each of the forest's classes."""
    out[:] = 0.0
    for node in forest.root:
        while forest.column[node] != NONE:
            # scikit-learn compares in single precision.
            goes_left = np.float32(row[forest.column[node]]) <= forest.threshold[node]
            node = forest.left[node] if goes_left else forest.right[node]
        for vote in range(forest.left[node], forest.right[node]):
            out[forest.vote_class[vote]] += forest.vote_share[vote]
    for position in range(len(out)):
        out[position] /= len(forest.root)
