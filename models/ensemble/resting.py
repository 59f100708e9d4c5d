"""A member that does little for the mix rests: it neither predicts nor learns, and costs nothing.

It is tried again now and then, for a run of labels, and ever more rarely while it keeps failing.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Flags, Floats, Ints
from granulo.models.ensemble.mix import GRANULES, TREES
from granulo.models.ensemble.tabular import Parts
from granulo.models.forecasts import MEMBERS
from granulo.models.runtime.kernel import inlined

# By member: how much higher the log loss must be without it. Granules cost the most.
LEAST_GAINS = (0.003, 0.003, 0.015)
MOST_WEIGHTS = (0.1, 0.2, 0.3)  # of one that rests, so that they never all do
# Among fewer numbers than this, and no categories, granules stay awake to catch a drift at once.
LEAST_COLUMNS = 25
LOSS_KEPT = 1 - 1 / 8000  # with each label
KEPT_AT_TRIAL = 0.25
FIRST_TRIAL, TRIAL = 2000, 400  # labels
LEAST_REST, MOST_REST, BACKOFF = 3000, 48_000, 4


class Rest(NamedTuple):
    """By member."""

    is_awake: Flags
    until: Ints  # the count of labels before which that doesn't change
    length: Ints  # of the next rest
    loss_with: Floats  # fading sums, over the events that it was heard on
    loss_without: Floats

    @classmethod
    def first(cls) -> "Rest":
        until, length = np.full(MEMBERS, FIRST_TRIAL), np.full(MEMBERS, LEAST_REST)
        loss_with, loss_without = np.zeros((2, MEMBERS))
        return cls(np.ones(MEMBERS, np.bool_), until, length, loss_with, loss_without)

    def start_again(self, labels: int) -> None:
        """After a drift. Granules follow one most quickly, and the others get time to."""
        self.is_awake[GRANULES] = True
        self.until[self.is_awake] = labels + FIRST_TRIAL
        self.loss_with[self.is_awake] *= KEPT_AT_TRIAL
        self.loss_without[self.is_awake] *= KEPT_AT_TRIAL

    def is_catching_up(self, member: int, labels: int) -> bool:
        return bool(FIRST_TRIAL < labels < self.until[member])


@inlined
def note_losses(rest: Rest, member: int, loss_with: float, loss_without: float) -> None:
    rest.loss_with[member] = LOSS_KEPT * rest.loss_with[member] + loss_with
    rest.loss_without[member] = LOSS_KEPT * rest.loss_without[member] + loss_without


@inlined
def review_members(rest: Rest, weights: Floats, tabular: Parts) -> None:
    labels = tabular.schedule.labels
    for member in range(MEMBERS):
        gain = rest.loss_without[member] - rest.loss_with[member]
        least = LEAST_GAINS[member] * rest.loss_with[member]
        # Late labels go on judging a trial after it has ended.
        if gain > 2 * least or weights[member] > MOST_WEIGHTS[member]:
            _wake(rest, member, labels)
        elif labels < rest.until[member]:
            continue
        elif not rest.is_awake[member]:
            rest.is_awake[member], rest.until[member] = True, labels + TRIAL
            rest.loss_with[member] *= KEPT_AT_TRIAL
            rest.loss_without[member] *= KEPT_AT_TRIAL
        elif gain < least and not _stays(member, tabular):
            rest.is_awake[member], rest.until[member] = False, labels + rest.length[member]
            rest.length[member] = min(BACKOFF * rest.length[member], MOST_REST)


@inlined
def _stays(member: int, tabular: Parts) -> bool:
    """Candidates earn their place by the trees' errors, and only the trees remember blind spots."""
    binning = tabular.binning
    if member == GRANULES:
        return len(binning.edges) == len(binning.place) < LEAST_COLUMNS
    return member == TREES and bool(binning.is_candidate.any() or tabular.blind.credits.any())


@inlined
def _wake(rest: Rest, member: int, labels: int) -> None:
    if not rest.is_awake[member]:
        rest.is_awake[member], rest.until[member] = True, labels + TRIAL
    rest.length[member] = LEAST_REST
