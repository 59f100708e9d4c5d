"""What the additive model and the trees hold, and the upkeep that they need now and then."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import MULTIPLIER, mixed
from granulo.models.arrays import Columns, Floats, Ints
from granulo.models.ensemble.additive import Additive, fit
from granulo.models.ensemble.auditions import earning
from granulo.models.ensemble.binning import BINS, MISSING, OTHER, Binning
from granulo.models.ensemble.blind_spots import BlindSpots
from granulo.models.ensemble.shares import MOST_OUTPUTS, outputs_for
from granulo.models.ensemble.trees.forest import LEAVES, MOST_TREES, NODES, Forest, move_splits
from granulo.models.ensemble.trees.growing import DECAY, replace_tree, score_again, scratch_for
from granulo.models.ensemble.watch import WARM_UP, Watch
from granulo.models.ensemble.window import (
    LEAST_ROWS,
    MOST_ROWS,
    Window,
    bin_again,
    row_bytes,
    row_limit,
)
from granulo.models.runtime.kernel import as_record, kernel, shared
from granulo.models.state import Arrays, StoredState, flatten

FIRST_UPKEEP = 16  # labels
LEAST_STRIDE, MOST_STRIDE = 8, 150  # labels between two trees
ROWS_PER_STRIDE = 60  # so that trees come quickly while the window is short
CATCH_UP_STRIDE = 32  # after a rest or a drift
MOST_BINNING_STRIDE, BINNING_AFTER_DRIFT = MOST_ROWS, 1000  # the first renews the whole window
MOST_BINNING_WAIT = 256  # labels, on average
INPUT_SHARE, LEAST_INPUTS = 0.3, 3  # that each tree may split on
AUDITION_STRIDES, YOUNG_TREES = (12, 48), 480  # trees between two, up to that many and later
CANDIDATE_BINNING = 4000  # labels between a candidate's first bins and its second
DOUBT = 0.05  # the part of the additive model's first variances that comes back at a drift


@dataclass
class Schedule:
    """It holds the times of upkeep, as counts of labels.

    They vary with the `dice`, or a fleet's streams would all stop for the same upkeep at once.
    """

    labels: int = 0
    trees: int = 0  # grown in all
    next_tree: int = FIRST_UPKEEP
    next_binning: int = FIRST_UPKEEP
    binning_since: int = 0  # bins are moved often at first, and again after a change
    has_drifted: bool = False
    has_stale_scores: bool = False  # those in the window
    needs_refit: bool = False
    dice: int = 0  # a hash of all the labels so far


class Parts(NamedTuple):
    binning: Binning
    window: Window
    additive: Additive
    forest: Forest
    schedule: Schedule
    watch: Watch
    elsewhere: Floats
    blind: BlindSpots


@kernel
def note_label(schedule: Schedule, label: int) -> None:
    schedule.labels += 1
    schedule.dice = mixed(schedule.dice, label + 1) >> 32 & 0xFFFF_FFFF


@shared
def _is_binning_due(schedule: Schedule) -> bool:
    """Once its time has come, each label has the same chance to start it."""
    wait = _mean_wait(schedule.labels - schedule.binning_since)
    return schedule.labels >= schedule.next_binning and schedule.dice % (wait + 1) == 0


@shared
def _mean_wait(age: int) -> int:
    return min(max(age // 16, 0), MOST_BINNING_WAIT)


@kernel
def is_due(schedule: Schedule, has_trees: bool) -> bool:
    """Call this after each label."""
    schedule.has_stale_scores |= not has_trees
    return (
        (has_trees and (schedule.labels >= schedule.next_tree or schedule.has_stale_scores))
        or _is_binning_due(schedule)
        or schedule.has_drifted
        or schedule.needs_refit
    )


class Tabular:
    def __init__(self, horizon: int) -> None:
        self.binning = Binning.empty()
        self.window = Window.empty(row_limit(self.binning, horizon))
        self.forest = Forest.empty()
        self.schedule = as_record(Schedule())
        self._additive = Additive.empty()
        self._watch = as_record(Watch())
        self._elsewhere = np.zeros(MOST_OUTPUTS + 1)
        self._blind = BlindSpots.none()
        self.horizon = horizon

    def open_columns(self, columns: Columns) -> None:
        self.binning = self.binning.with_columns(columns)
        self._additive = self._additive.resized(len(self._additive.bias), self.binning)
        self.window = self.window.with_inputs(self.binning)
        self.set_horizon(self.horizon)
        if not (columns.is_category | columns.is_candidate).all():
            self._bin_soon(FIRST_UPKEEP)

    def forget_category(self, column: int, slot: int) -> None:
        """Its rows join the categories that have no bin, and the trees treat the bin as theirs."""
        if slot >= OTHER:
            return
        self._additive.forget_category(column, slot)
        self.forest.copy_bin(column, OTHER, slot)
        window = self.window
        rows = np.flatnonzero(window.bins[column, : window.cursor.rows] == slot)
        window.bins[column, rows] = OTHER
        bins, scores = window.bins.take(rows, axis=1), window.scores.take(rows, axis=1)
        score_again(self.forest, bins, scores, np.empty(len(rows), np.uint8))
        window.scores[:, rows] = scores

    def set_horizon(self, horizon: int) -> None:
        self.horizon = horizon
        self.window = self.window.with_limit(row_limit(self.binning, horizon))

    def prepare(self, events: int, classes: int) -> Parts:
        """What the kernels need for a batch, or for the rest of one after `keep_up`."""
        outputs = outputs_for(classes)
        self.window = self.window.with_room(events, outputs, self.binning)
        if outputs > len(self._additive.bias):
            self._additive = self._additive.resized(outputs, self.binning)
            self.forest = self.forest.with_outputs(outputs)
        return Parts(
            self.binning,
            self.window,
            self._additive,
            self.forest,
            self.schedule,
            self._watch,
            self._elsewhere,
            self._blind,
        )

    def is_in(self, parts: Parts) -> bool:
        """Whether they still have its arrays, after upkeep."""
        return parts.forest is self.forest and parts.additive is self._additive

    def keep_up(self, priors: Floats, has_trees: bool, is_catching_up: bool) -> None:
        """Do what is due. `priors` has a logit for each class that the members tell apart."""
        if self.schedule.has_drifted:
            self._doubt_the_past()
        schedule, window = self.schedule, self.window
        labels, rows = int(schedule.labels), int(window.cursor.rows)
        if _is_binning_due(schedule):
            self._move_bins()
            age = max(labels - schedule.binning_since, FIRST_UPKEEP)
            stride = min(age, MOST_BINNING_STRIDE)
            schedule.next_binning = labels + stride - _mean_wait(2 * stride)
        if has_trees and schedule.has_stale_scores:
            score_again(self.forest, window.bins, window.scores, np.empty(rows, np.uint8))
            schedule.has_stale_scores = False
        if has_trees and labels >= schedule.next_tree:
            self._audition(priors)
            self._grow_tree(priors, window, window.cursor.added)
            most = CATCH_UP_STRIDE if is_catching_up else MOST_STRIDE
            stride = min(max(rows // ROWS_PER_STRIDE, LEAST_STRIDE), most)
            leeway = stride // 4
            schedule.next_tree = labels + stride - leeway + schedule.dice % (2 * leeway + 1)

    def fit_additive(self, priors: Floats) -> None:
        """Afresh, from the window."""
        window, order = self.window, self.window.oldest_first()
        events = (
            np.ascontiguousarray(window.bins.T[order]),
            window.label[order],
            window.weight[order],
        )
        self._additive = Additive.untrained(len(self._additive.bias), self.binning)
        fit(self._additive, self.binning, *events, priors, np.empty((2, len(priors))))

    def grow_again(self, priors: Floats, row: int) -> None:
        """The trees that came after this row, each from the rows that it had then."""
        forest, window, added = self.forest, self.window, self.window.cursor.added
        trees = np.flatnonzero(forest.grown_at > row)
        forest.value[trees] = 0
        forest.value[:] /= np.float32(math.prod([DECAY] * len(trees)))
        score_again(forest, window.bins, window.scores, np.empty(window.cursor.rows, np.uint8))
        self.schedule.trees -= len(trees)
        order = window.oldest_first()
        for grown_at in np.sort(forest.grown_at[trees]).tolist():
            weight = window.weight.copy()
            weight[order[max(len(order) - (added - grown_at), 0) :]] = 0
            self._grow_tree(priors, window._replace(weight=weight), grown_at)

    def fit_afresh(self, priors: Floats) -> None:
        """Both members, from the whole window."""
        window, trees = self.window, min(int(self.schedule.trees), MOST_TREES)
        window.scores[:] = 0
        self.forest = Forest.empty(len(self.forest.mask), len(self._additive.bias))
        self.schedule.trees -= trees
        for _ in range(trees):
            self._grow_tree(priors, window, window.cursor.added)
        self.fit_additive(priors)
        self._bin_soon(FIRST_UPKEEP)  # as a number that the window lacks has no bins

    def most_bytes(self, columns: int, classes: int) -> int:
        """With the shortest window, and as if each column that is not open yet were a number."""
        outputs, more = outputs_for(max(classes, 2)), max(columns - len(self.binning.feature), 0)
        inputs, numbers = len(self.binning.feature) + more, len(self.binning.edges) + more
        weights = 8 * BINS * (numbers + inputs * outputs)
        forest = MOST_TREES * (8 + 10 * LEAVES + 4 * NODES * outputs)
        window = LEAST_ROWS * (row_bytes(self.binning) + 9 * more + 4 * outputs)
        return int(weights + forest + window)

    def history_bytes(self, horizon: int, classes: int) -> int:
        rows = row_limit(self.binning, horizon) - LEAST_ROWS
        return rows * (row_bytes(self.binning) + 4 * outputs_for(classes))

    def state(self, classes: int) -> Arrays:
        """There may be room for more classes, depending on how events were batched."""
        outputs = outputs_for(classes)
        return (
            {"binning.varies": self.binning.is_used, "binning.edges": self.binning.edges}
            | self.window.state(outputs)
            | flatten("additive", self._additive.resized(outputs, self.binning))
            | flatten("forest", self.forest.with_outputs(outputs))
            | flatten("schedule", self.schedule)
            | flatten("watch", self._watch)
            | {"elsewhere": self._elsewhere}
            | flatten("blind", self._blind)
        )

    def restore(self, stored: StoredState, classes: int) -> None:
        outputs, binning = outputs_for(classes), self.binning
        self.binning = binning._replace(
            is_used=stored.array("binning.varies", binning.is_used),
            edges=stored.array("binning.edges", binning.edges),
        )
        stored.require((self.binning.edges[:, -1] == np.inf).all(), "binning.edges", "don't end")
        self.window = self.window.restored(stored, outputs)
        self._additive = stored.load("additive", Additive.untrained(outputs, binning))
        like = Forest.empty(stored.length("forest.mask", most=MOST_TREES), outputs)
        stored.require(len(like.mask) % 2 == 0, "forest", "has an odd length")
        self.forest = stored.load("forest", like, input=range(len(binning.feature)), mask=None)
        self.schedule = stored.load("schedule", self.schedule)
        self._watch = stored.load("watch", self._watch)
        self._elsewhere = stored.array("elsewhere", self._elsewhere)
        self._blind = stored.load("blind", self._blind)

    def _audition(self, priors: Floats) -> None:
        trees = self.schedule.trees
        turn, is_between = divmod(trees, AUDITION_STRIDES[trees > YOUNG_TREES])
        if is_between or not turn or len(priors) < 2 or not self.binning.is_candidate.any():
            return
        binning, window = self.binning, self.window
        candidates = np.flatnonzero(binning.is_candidate & ~binning.is_used)
        has_bins = binning.edges[binning.place[candidates], 0] < np.inf
        # A new one's rows come only with their labels, which may be long after it was opened.
        if (window.bins[candidates[~has_bins], window.cursor.next - 1] != MISSING).any():
            self._bin_soon(CANDIDATE_BINNING)
        if has_bins.any():
            binning.is_used[earning(window, priors, candidates[has_bins], turn)] = True

    def _grow_tree(self, priors: Floats, window: Window, at: int) -> None:
        number, varying = int(self.schedule.trees), self.binning.is_used.nonzero()[0]
        if len(priors) < 2 or not len(varying):
            return
        count = max(round(INPUT_SHARE * len(varying)), LEAST_INPUTS)
        inputs = varying[_shuffled(len(varying), number)[:count]]
        if len(self.forest.mask) <= number % MOST_TREES:
            self.forest = self.forest.with_trees(min(2 * number + 16, MOST_TREES))
        scratch = scratch_for(window.cursor.rows, len(priors) - 1, len(inputs))
        lead = self._watch.lead if self._watch.leads > WARM_UP else 0.0
        is_category = self.binning.is_category
        replace_tree(self.forest, window, priors, inputs, is_category, number, lead, scratch)
        self.forest.grown_at[number % MOST_TREES], self.schedule.trees = at, number + 1

    def _move_bins(self) -> None:
        binning, window = self.binning, self.window
        if len(binning.edges):
            sources = binning.move_edges(window.values[: window.cursor.rows])
            self._additive.move_bins(sources)
            move_splits(self.forest, sources)
            bin_again(window, binning.numbers, binning)
            self.schedule.has_stale_scores = True

    def _bin_soon(self, stride: int) -> None:
        """And again after about that many labels."""
        schedule = self.schedule
        schedule.binning_since = max(
            schedule.binning_since, schedule.labels + FIRST_UPKEEP - stride
        )
        schedule.next_binning = min(schedule.next_binning, schedule.labels + FIRST_UPKEEP)

    def _doubt_the_past(self) -> None:
        self.window.doubt(1)
        self._additive.doubt(DOUBT, self.binning)
        soon = self.schedule.labels + BINNING_AFTER_DRIFT
        self.schedule.next_binning = min(self.schedule.next_binning, soon)
        self.schedule.has_drifted, self.schedule.next_tree = False, self.schedule.labels


@lru_cache(maxsize=256)  # a fleet's streams ask for the same ones
def _shuffled(count: int, seed: int) -> Ints:
    """By a hash, since numpy's generators may change from one release to the next."""
    keys = np.arange(seed << 16, (seed << 16) + count, dtype=np.uint64) * MULTIPLIER
    order: Ints = ((keys ^ keys >> np.uint64(29)) * MULTIPLIER).argsort(kind="stable")
    return order
