"""Each class's usual and recent mean, which say what moved when the errors rose.

A category's mean is its share. So that an event need not lower the shares of all the others, each
counts for more than the one before, and the feature's first signal holds the total.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Ints
from granulo.models.drift.signals import Signals, signal_of
from granulo.models.runtime.kernel import inlined

USUAL_RATE = 0.005
RECENT_RATE = 0.15
TRUSTED_VALUES = 10
CLIP_DEVIATIONS = 8.0
STALE_AFTER = 200  # labelled events without one of a class
MOST_TOTAL = 1e100


class ClassMeans(NamedTuple):
    """Its arrays are class by signal, but for the last."""

    usual: Floats
    recent: Floats
    variance: Floats
    values: Ints
    seen_at: Ints

    @classmethod
    def empty(cls) -> "ClassMeans":
        usual, recent, variance = np.zeros((3, 0, 0))
        return cls(usual, recent, variance, np.zeros((0, 0), np.int64), np.zeros(0, np.int64))

    def with_shares(self, signals: Signals) -> "ClassMeans":
        """Returns a copy that has the categories' shares in place of their sums."""
        usual, recent, variance = (array.copy() for array in self[:3])
        values = self.values.copy()
        for column in np.flatnonzero(signals.is_category).tolist():
            first, end = signals.first[column : column + 2]
            shares = [array[:, first + 1 : end] for array in (usual, recent)]
            for own, array in zip(shares, (usual, recent), strict=True):
                own /= np.maximum(array[:, first, None], 1)
            variance[:, first + 1 : end] = np.maximum(*(own * (1 - own) for own in shares))
            values[:, first + 1 : end] = values[:, first, None]
        return ClassMeans(usual, recent, variance, values, self.seen_at)

    def shifts(self) -> Floats:
        """In deviations, for the classes that are current."""
        gaps = np.abs(self.recent - self.usual)
        is_current = self.seen_at > self.seen_at.max(initial=0) - STALE_AFTER
        known = (self.values > TRUSTED_VALUES) & is_current[:, None] & (self.variance > 0)
        return np.divide(gaps, np.sqrt(self.variance), out=np.zeros_like(gaps), where=known)


@inlined
def observe_class(
    means: ClassMeans, signals: Signals, label: int, values: Floats, slots: Floats, now: int
) -> None:
    means.seen_at[label] = now
    for column in signals.sent:
        first, end = signals.first[column], signals.first[column + 1]
        at = label, first
        gap = values[column] - means.usual[at]
        if np.isnan(gap):
            continue
        means.values[at] += 1
        share = 1 / means.values[at]
        if signals.is_category[column]:
            own = signal_of(signals, column, slots[column])
            _add_to_shares(means.usual[label], first, end, own, max(share, USUAL_RATE))
            _add_to_shares(means.recent[label], first, end, own, max(share, RECENT_RATE))
            continue
        if (
            means.values[at] > TRUSTED_VALUES
            and gap * gap > CLIP_DEVIATIONS**2 * means.variance[at] > 0
        ):
            gap = np.sign(gap) * CLIP_DEVIATIONS * np.sqrt(means.variance[at])
        means.recent[at] += max(share, RECENT_RATE) * (means.usual[at] + gap - means.recent[at])
        rate = max(share, USUAL_RATE)
        means.usual[at] += rate * gap
        means.variance[at] = (1 - rate) * (means.variance[at] + rate * gap * gap)


@inlined
def _add_to_shares(sums: Floats, first: int, end: int, own: int, rate: float) -> None:
    weight = sums[first] * rate / (1 - rate) if rate < 1 else 1.0
    sums[first] += weight
    if own != NONE:
        sums[own] += weight
    total = sums[first]
    if total > MOST_TOTAL:
        for signal in range(first, end):
            sums[signal] = sums[signal] / total if sums[signal] > 1 else 0.0
