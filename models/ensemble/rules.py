"""Short rules from the ensemble's boxes, which are its granules and its trees' leaves.

Each box keeps only the conditions that matter on half of the window's events. The other half then
measures it, so that choosing the conditions doesn't flatter the figures.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes, Condition, Flags, Floats, Ints, MeasuredRule, Rule
from granulo.models.ensemble.binning import BINS, MISSING, OTHER, Binning
from granulo.models.ensemble.trees.forest import LEAVES, Forest
from granulo.models.ensemble.window import Window

MOST_CONDITIONS = 8  # of a box, that are tried in every combination
CONDITION_COST = 6.0  # in log likelihood, which a condition must add
CONDITION_SHARE = 0.03  # of a rule's log likelihood, likewise
LEAST_WINDOW = 100  # events
LEAST_EVENTS = 5  # that a rule is measured on
MOST_ERROR = 0.05  # the standard error of its precision, unless it is its class's strongest
LEAST_NEW_SHARE = 0.3  # of its class's events in a rule, that no stronger rule has

Test = tuple[int, Flags]  # an input, and which of its bins pass


class Box(NamedTuple):
    label: int
    granule: int
    tests: list[Test]


class Events(NamedTuple):
    bins: Bytes  # input by event
    label: Ints
    weight: Floats

    def passing(self, tests: list[Test]) -> Flags:
        passes = (allowed.take(self.bins[input_id]) for input_id, allowed in tests)
        return reduce(np.logical_and, passes, np.ones(len(self.label), np.bool_))

    def share_of(self, label: int) -> float:
        return float(self.weight[self.label == label].sum() / self.weight.sum())


def measured_rules(
    granules: list[Rule], forest: Forest, binning: Binning, window: Window
) -> list[MeasuredRule]:
    """Strongest first. A class that no condition helps to find has one rule, with none."""
    rows = window.oldest_first()
    if len(rows) < LEAST_WINDOW:
        return []
    # At random, since every other event could be of one class.
    is_held_out = np.random.default_rng(0).random(len(rows)) < 0.5
    fitting, held_out = (
        Events(
            window.bins.take(part, axis=1),
            window.label[part].astype(np.int64),
            window.weight[part].astype(float),
        )
        for part in (rows[~is_held_out], rows[is_held_out])
    )
    boxes = [*_granule_boxes(granules, binning), *_leaf_boxes(forest)]
    rules = []
    for label in np.intersect1d(fitting.label, held_out.label).tolist():
        pruner = Pruner(fitting, label, binning)
        pruned = [pruner.prune(box) for box in boxes if box.label == label]
        for strength, tests, merged in _distinct(pruned, label, held_out) or [(0.0, [], [])]:
            passes = held_out.passing(tests)
            covered, hits = (
                held_out.weight[passes],
                held_out.weight[passes & (held_out.label == label)],
            )
            conditions = [_condition(*test, binning, window) for test in tests]
            precision = float(hits.sum() / covered.sum())
            coverage = float(covered.sum() / held_out.weight.sum())
            recall = precision * coverage / held_out.share_of(label)
            rules.append(
                MeasuredRule(
                    label, merged, conditions, strength, precision, coverage, recall, len(covered)
                )
            )
    return sorted(rules, key=lambda rule: -rule.strength)


class Pruner:
    """Finds the conditions of a box that tell most about one class."""

    def __init__(self, events: Events, label: int, binning: Binning) -> None:
        self._bins, self._is_category = events.bins, binning.is_category
        self._weight, self._is_own = events.weight, (events.label == label).astype(np.int64)
        self._share = events.share_of(label)
        self._by_bin = np.array([self._sums(bins, BINS) for bins in events.bins])

    def prune(self, box: Box) -> tuple[float, Box]:
        by_test = [self._by_bin[input_id] @ allowed for input_id, allowed in box.tests]
        alone = self._evidence(*np.reshape(by_test, (-1, 2)).T)
        tests = [box.tests[i] for i in np.argsort(alone, kind="stable")[::-1][:MOST_CONDITIONS]]
        passed = np.zeros(self._bins.shape[1], np.uint8)  # a bit for each test
        for position, (input_id, allowed) in enumerate(tests):
            passed |= (allowed.astype(np.uint8) << position).take(self._bins[input_id])
        # From the events that pass exactly each set of tests, to those that pass at least it.
        sums = self._sums(passed, 2 ** len(tests))
        for position in range(len(tests)):
            halves = sums.reshape(2, -1, 2, 2**position)
            halves[:, :, 0] += halves[:, :, 1]
        evidence = self._evidence(*sums)
        is_used = np.arange(len(evidence))[:, None] >> np.arange(len(tests)) & 1
        costs = np.array([self._cost(*test) for test in tests]) + CONDITION_SHARE * evidence.max()
        best = int((evidence - is_used @ costs).argmax())
        by_input: dict[int, Flags] = {}
        for (input_id, allowed), used in zip(tests, is_used[best], strict=True):
            if used:
                by_input[input_id] = by_input.get(input_id, allowed) & allowed
        return float(evidence[best]), box._replace(tests=list(by_input.items()))

    def _sums(self, groups: Bytes, count: int) -> Floats:
        """By group: the weight of its events, and of those among them that have the class."""
        sums = np.bincount(self._is_own * count + groups, self._weight, 2 * count).reshape(2, -1)
        sums[0] += sums[1]
        return sums.astype(float, copy=False)

    def _evidence(self, events: Floats, hits: Floats) -> Floats:
        """The log likelihood that is gained by giving these events a share of their own."""
        share, precision = self._share, (hits + self._share) / (events + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = hits * np.log(precision / share)
            gain += (events - hits) * np.log((1 - precision) / (1 - share))
        return np.where(precision > share, gain, 0.0)

    def _cost(self, input_id: int, allowed: Flags) -> float:
        """Each category that it has to name is one more choice."""
        if not self._is_category[input_id]:
            return CONDITION_COST
        named = allowed[self._by_bin[input_id, 0] > 0]
        return CONDITION_COST + int(min(named.sum(), (~named).sum()))


def _granule_boxes(granules: list[Rule], binning: Binning) -> Iterator[Box]:
    bins = np.arange(BINS)
    for granule in granules:
        tests, low, high = [], granule.support_low, granule.support_high
        for column in np.flatnonzero(~np.isnan(low)).tolist():
            first, last = binning.edges[binning.place[column]].searchsorted(
                [low[column], high[column]]
            )
            tests += [(column, (bins >= first) & (bins != MISSING)), (column, bins <= last)]
        for column, slots in granule.categories.items():
            tests.append((column, np.bincount(np.minimum(slots or [OTHER], OTHER), None, BINS) > 0))
        yield Box(granule.label, granule.granule, tests)


def _leaf_boxes(forest: Forest) -> Iterator[Box]:
    goes_right = (forest.mask[..., None] >> np.arange(BINS, dtype=np.uint64) & np.uint64(1)) > 0
    for tree, leaf in np.argwhere(forest.value[:, LEAVES:].any(axis=2)).tolist():
        node, tests = LEAVES + leaf, []
        label = int(np.argmax([0, *forest.value[tree, node]]))
        while node > 1:
            node, side = divmod(node, 2)
            tests.append((int(forest.input[tree, node]), goes_right[tree, node] == side))
        yield Box(label, NONE, tests)


def _distinct(
    pruned: list[tuple[float, Box]], label: int, events: Events
) -> list[tuple[float, list[Test], list[int]]]:
    """Those that can be measured well, with the granules of weaker ones that say the same."""
    kept: list[tuple[float, list[Test], list[int]]] = []
    is_own, share, count = events.label == label, events.share_of(label), np.count_nonzero
    found: list[Flags] = []  # by rule, the class's events that it has
    is_found = np.zeros_like(is_own)
    for strength, box in sorted(pruned, key=lambda pair: -pair[0]):
        passes = events.passing(box.tests)
        hits, rows = passes & is_own, np.flatnonzero(passes)
        if not box.tests or len(rows) < LEAST_EVENTS:
            continue
        weights, is_hit = events.weight.take(rows), is_own.take(rows)
        precision = (weights * is_hit).sum() / weights.sum()
        squares = np.square(weights * (is_hit - precision)).sum()
        error = np.sqrt(squares + 0.25) / weights.sum()  # a few events that agree prove little
        if (kept and error > MOST_ERROR) or precision - 2 * error <= share:
            continue
        if count(hits & ~is_found) >= LEAST_NEW_SHARE * count(hits):
            kept.append((strength, box.tests, []))
            found.append(hits)
            is_found |= hits
        if box.granule != NONE:
            likeness = [count(hits & other) / count(hits | other) for other in found]
            kept[int(np.argmax(likeness))][2].append(box.granule)
    return kept


def _condition(input_id: int, allowed: Flags, binning: Binning, window: Window) -> Condition:
    bins = window.bins[input_id, : window.cursor.rows]
    occurs = np.bincount(bins, minlength=BINS) > 0
    # The oldest rows may be from before the input came.
    has_gaps = MISSING in bins[window.oldest_first()[len(bins) // 2 :]]
    condition = Condition(input_id, bool(allowed[MISSING] and has_gaps))
    if binning.is_category[input_id]:
        return condition._replace(
            categories=tuple(np.flatnonzero((occurs & allowed)[:OTHER]).tolist()),
            excluded=tuple(np.flatnonzero((occurs & ~allowed)[:OTHER]).tolist()),
            takes_others=bool(allowed[OTHER] and occurs[OTHER]),
        )
    values = window.values[: len(bins), binning.place[input_id]]
    seen = values[allowed[bins] & (bins != MISSING)]
    if not len(seen):
        return condition._replace(takes_missing=True)
    least, most = float(seen.min()), float(seen.max())
    below, above = (
        values[values < least].max(initial=-np.inf),
        values[values > most].min(initial=np.inf),
    )
    return condition._replace(seen=(float(below), least, most, float(above)))
