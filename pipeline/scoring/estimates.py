"""The accuracy to expect before labels come: the mean of the calibrated confidences.

This is NannyML's confidence-based performance estimation (CBPE). It follows a change in the inputs,
and can't see a change in what they mean.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Flags, Floats, Ints
from granulo.models.runtime.kernel import brief_entry

BLOCKS, BLOCK_EVENTS = 20, 50


class Estimates(NamedTuple):
    """A row for each model, and one for the incumbent."""

    events: Ints
    sums: Floats  # a ring of the latest blocks of events; NaN from a model with no confidence

    @classmethod
    def empty(cls, models: int) -> "Estimates":
        return cls(np.zeros(models, np.int64), np.zeros((models, BLOCKS)))

    def accuracy(self, row: int) -> float | None:
        events, total = int(self.events[row]), float(self.sums[row].sum())
        counted = min(events, (BLOCKS - 1) * BLOCK_EVENTS + (events - 1) % BLOCK_EVENTS + 1)
        return total / counted if events and not np.isnan(total) else None


@brief_entry
def add_estimates(
    estimates: Estimates, guesses: Ints, confidences: Floats, is_repeat: Flags
) -> bool:
    """Returns whether any were unanswered. Those are left out, and get 0 in `confidences`."""
    has_unanswered = False
    for model, sums in enumerate(estimates.sums):
        for row, guess in enumerate(guesses[model]):
            if guess == NONE:
                confidences[model, row], has_unanswered = 0.0, True
            if guess >= 0 and not is_repeat[row]:
                block, place = divmod(estimates.events[model], BLOCK_EVENTS)
                before = sums[block % BLOCKS] if place else 0.0
                sums[block % BLOCKS] = before + confidences[model, row]
                estimates.events[model] += 1
    return has_unanswered
