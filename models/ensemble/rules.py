"""Short rules from the ensemble's boxes, which are its granules and its trees' leaves.

Each box keeps only the conditions that matter on half of the window's events. The other half then
measures it, so that choosing the conditions doesn't flatter the figures.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import compress, groupby, repeat
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes, Condition, Flags, Floats, Ints, MeasuredRule, Rule
from granulo.models.ensemble.binning import BINS, MISSING, OTHER, Binning
from granulo.models.ensemble.trees.forest import DEPTH, LEAVES, Forest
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
    inputs: Ints  # these two have its tests
    allowed: Flags


class Pruned(NamedTuple):
    strength: float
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
        pruner, own = Pruner(fitting, label, binning), (box for box in boxes if box.label == label)
        runs = groupby(own, lambda box: min(len(box.inputs), MOST_CONDITIONS))
        pruned = [one for count, run in runs if count for one in pruner.prune(list(run))]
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

    def prune(self, boxes: list[Box]) -> Iterator[Pruned]:
        """They must have equally many tests, or else more than can be tried."""
        inputs, allowed = map(np.array, zip(*self._best_tests(boxes), strict=True))  # by box first
        count = inputs.shape[1]
        bits = allowed.astype(np.uint8) << np.arange(count, dtype=np.uint8)[:, None]
        sums = np.array(
            [self._sums(passed, 2**count) for passed in map(self._passed, inputs, bits)]
        )
        # From the events that pass exactly each set of tests, to those that pass at least it.
        for position in range(count):
            halves = sums.reshape(-1, 2, 2**position)
            halves[:, 0] += halves[:, 1]
        evidence, by_set = self._evidence(sums[:, 0], sums[:, 1]), np.zeros((len(boxes), 1))
        for costs in self._costs(inputs, allowed).T + CONDITION_SHARE * evidence.max(axis=1):
            by_set = np.hstack([by_set, by_set + costs[:, None]])
        for at, best in enumerate((evidence - by_set).argmax(axis=1).tolist()):
            by_input: dict[int, Flags] = {}
            is_used = (best >> position & 1 for position in range(count))
            for input_id, own in compress(
                zip(inputs[at].tolist(), allowed[at], strict=True), is_used
            ):
                by_input[input_id] = by_input.get(input_id, own) & own
            yield Pruned(evidence.item(at, best), boxes[at].granule, list(by_input.items()))

    def _best_tests(self, boxes: list[Box]) -> Iterator[tuple[Ints, Flags]]:
        """Give those of each box that tell most by themselves."""
        sums = [(self._by_bin[box.inputs] @ box.allowed[..., None])[..., 0] for box in boxes]
        alone, end = self._evidence(*np.concatenate(sums).T), 0
        for box in boxes:
            own = alone[end : (end := end + len(box.inputs))]
            best = own.argsort(kind="stable")[: -MOST_CONDITIONS - 1 : -1]
            yield box.inputs[best], box.allowed[best]

    def _passed(self, inputs: Ints, bits: Bytes) -> Bytes:
        """By event, a bit for each test."""
        tests = zip(inputs.tolist(), bits, strict=True)
        passed: Bytes = reduce(np.bitwise_or, (own.take(self._bins[at]) for at, own in tests))
        return passed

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

    def _costs(self, inputs: Ints, allowed: Flags) -> Floats:
        """Each category that a test has to name is one more choice."""
        occurs = (self._by_bin[:, 0] > 0)[inputs]
        named = np.minimum((occurs & allowed).sum(axis=-1), (occurs & ~allowed).sum(axis=-1))
        costs: Floats = CONDITION_COST + named * self._is_category[inputs]
        return costs


def _granule_boxes(granules: list[Rule], binning: Binning) -> Iterator[Box]:
    at_most = np.tri(BINS, dtype=np.bool_)  # these two are by the bin at the limit
    at_least = at_most.T & (np.arange(BINS) != MISSING)
    for granule in granules:
        numbers = np.flatnonzero(~(np.isnan(granule.support_low) | binning.is_candidate))
        inputs = np.array([*numbers.repeat(2).tolist(), *granule.categories], np.int64)
        allowed, end = np.zeros((len(inputs), BINS), np.bool_), 2 * len(numbers)
        edges = binning.edges[binning.place[numbers]]
        allowed[:end:2] = at_least[(edges < granule.support_low[numbers, None]).sum(axis=1)]
        allowed[1:end:2] = at_most[(edges < granule.support_high[numbers, None]).sum(axis=1)]
        for row, slots in enumerate(granule.categories.values(), end):
            for slot in slots or [OTHER]:
                allowed[row, min(slot, OTHER)] = True
        yield Box(granule.label, granule.granule, inputs, allowed)


def _leaf_boxes(forest: Forest) -> Iterator[Box]:
    goes_right = (forest.mask[..., None] >> np.arange(BINS, dtype=np.uint64) & np.uint64(1)) > 0
    trees, leaves = np.nonzero(forest.value[:, LEAVES:].any(axis=2))
    labels = np.pad(forest.value[trees, LEAVES + leaves], ((0, 0), (1, 0))).argmax(axis=1)
    parents, sides = np.divmod((LEAVES + leaves)[:, None] >> np.arange(DEPTH), 2)
    inputs = forest.input[trees[:, None], parents].astype(np.int64)
    allowed = goes_right[trees[:, None], parents] == sides[..., None]
    return map(Box, labels.tolist(), repeat(NONE), inputs, allowed)


def _distinct(
    pruned: list[Pruned], label: int, events: Events
) -> list[tuple[float, list[Test], list[int]]]:
    """Those that can be measured well, with the granules of weaker ones that say the same."""
    kept: list[tuple[float, list[Test], list[int]]] = []
    is_own, share, count = events.label == label, events.share_of(label), np.count_nonzero
    found: list[Flags] = []  # by rule, the class's events that it has
    is_found = np.zeros_like(is_own)
    for box in sorted((one for one in pruned if one.tests), key=lambda one: -one.strength):
        passes = events.passing(box.tests)
        hits, rows = passes & is_own, np.flatnonzero(passes)
        if len(rows) < LEAST_EVENTS:
            continue
        weights, is_hit = events.weight.take(rows), is_own.take(rows)
        precision = (weights * is_hit).sum() / weights.sum()
        squares = np.square(weights * (is_hit - precision)).sum()
        error = np.sqrt(squares + 0.25) / weights.sum()  # a few events that agree prove little
        if (kept and error > MOST_ERROR) or precision - 2 * error <= share:
            continue
        if count(hits & ~is_found) >= LEAST_NEW_SHARE * count(hits):
            kept.append((box.strength, box.tests, []))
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
