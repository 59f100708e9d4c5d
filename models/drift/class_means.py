"""Each class's usual and recent mean, which say what moved when the errors rose."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.models.runtime.kernel import inlined

USUAL_RATE = 0.005
RECENT_RATE = 0.15
TRUSTED_VALUES = 10
CLIP_DEVIATIONS = 8.0
STALE_AFTER = 200  # labelled events without one of a class


class ClassMeans(NamedTuple):
    """Class by column, but for the last."""

    usual: Floats
    recent: Floats
    variance: Floats
    values: Ints
    seen_at: Ints

    @classmethod
    def empty(cls) -> "ClassMeans":
        usual, recent, variance = np.zeros((3, 0, 0))
        return cls(usual, recent, variance, np.zeros((0, 0), np.int64), np.zeros(0, np.int64))

    def shifts(self) -> Floats:
        """In deviations, for the classes that are current."""
        gaps = np.abs(self.recent - self.usual)
        is_current = self.seen_at > self.seen_at.max(initial=0) - STALE_AFTER
        known = (self.values > TRUSTED_VALUES) & is_current[:, None] & (self.variance > 0)
        return np.divide(gaps, np.sqrt(self.variance), out=np.zeros_like(gaps), where=known)


@inlined
def observe_class(means: ClassMeans, label: int, values: Floats, now: int) -> None:
    means.seen_at[label] = now
    for column in range(len(values)):
        at = label, column
        gap = values[column] - means.usual[at]
        if np.isnan(gap):
            continue
        means.values[at] += 1
        if (
            means.values[at] > TRUSTED_VALUES
            and gap * gap > CLIP_DEVIATIONS**2 * means.variance[at] > 0
        ):
            gap = np.sign(gap) * CLIP_DEVIATIONS * np.sqrt(means.variance[at])
        share = 1 / means.values[at]
        means.recent[at] += max(share, RECENT_RATE) * (means.usual[at] + gap - means.recent[at])
        rate = max(share, USUAL_RATE)
        means.usual[at] += rate * gap
        means.variance[at] = (1 - rate) * (means.variance[at] + rate * gap * gap)
