"""When an unlabelled event may be given a label.

A model that learns its own predictions repeats its mistakes until one class swallows another. So
the label comes from the nearest class centre, which the data hold in place; only once real labels
have stopped; and only if those showed that the centres alone classify this stream well.
"""

from dataclasses import dataclass

import numpy as np

from models.kernel import kernel

GAP_MEMORY = 20  # labels
STOPPED_AFTER = 10  # usual gaps between labels
ERROR_MEMORY = 200  # labels
MOST_CENTRE_ERROR = 0.15
MOST_EXTRA_ERROR = 0.02  # of the centres, over the whole ensemble's


@dataclass
class Guard:
    labels: int = 0
    gap: int = 0  # unlabelled events since the last label
    usual_gap: float = 0.0
    centre_error: float = 0.0
    ensemble_error: float = 0.0


@kernel
def note_label(guard: Guard, centre_wrong: bool, ensemble_wrong: bool) -> None:
    guard.labels += 1
    guard.usual_gap += (guard.gap - guard.usual_gap) / min(guard.labels, GAP_MEMORY)
    guard.gap = 0
    rate = 1 / min(guard.labels, ERROR_MEMORY)
    guard.centre_error += rate * (centre_wrong - guard.centre_error)
    guard.ensemble_error += rate * (ensemble_wrong - guard.ensemble_error)


@kernel
def labels_stopped(guard: Guard) -> bool:
    return guard.gap > STOPPED_AFTER * (guard.usual_gap + 1)


@kernel
def centres_suffice(guard: Guard) -> bool:
    luck = 0.5 / np.sqrt(guard.labels)  # the most that an error rate's standard error can be
    allowed = min(guard.ensemble_error + MOST_EXTRA_ERROR + luck, MOST_CENTRE_ERROR)
    return bool(guard.centre_error < allowed)
