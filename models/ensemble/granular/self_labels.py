"""When an unlabelled event may be given a label.

A model that learns its own predictions repeats its mistakes until one class swallows another. So
the label comes from the nearest class centre, and only once real labels have stopped. The data
hold the centres in place only if each class is a cluster of its own, so all this must be true:

- The centres alone classified the labelled events about as well as all the granules did.
- They made few errors beside the rarest class's share, whose centre would otherwise be captured.
- Fewer events fall midway between two centres than near one. This needs no labels, so it goes on
  being checked.
"""

from dataclasses import dataclass

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.models.runtime.kernel import kernel

GAP_MEMORY = 20  # labels
STOPPED_AFTER = 10  # usual gaps between labels
ERROR_MEMORY = 200  # labels
POSITION_MEMORY = 1000  # events
MOST_CENTRE_ERROR = 0.3  # times the rarest class's share
MOST_EXTRA_ERROR = 0.02  # of the centres, over the whole member's
BAND = 0.4  # the width of "midway" and "near", where a centre is 1 from the middle
MOST_MIDWAY = 0.95  # events, for each near one


@dataclass
class SelfLabelPolicy:
    labels: int = 0
    gap: int = 0  # unlabelled events since the last label
    usual_gap: float = 0.0
    centre_error: float = 0.0
    ensemble_error: float = 0.0
    midway: float = 0.0  # these two are shares of recent events
    near: float = 0.0


@kernel
def note_label(policy: SelfLabelPolicy, centre_wrong: bool, ensemble_wrong: bool) -> None:
    policy.labels += 1
    policy.usual_gap += (policy.gap - policy.usual_gap) / min(policy.labels, GAP_MEMORY)
    policy.gap = 0
    rate = 1 / min(policy.labels, ERROR_MEMORY)
    policy.centre_error += rate * (centre_wrong - policy.centre_error)
    policy.ensemble_error += rate * (ensemble_wrong - policy.ensemble_error)


@kernel
def note_position(policy: SelfLabelPolicy, values: Floats, nearest: Floats, second: Floats) -> None:
    """Where an event lies on the line between its two nearest centres."""
    along = length = 0.0
    for column, value in enumerate(values):
        gap = nearest[column] - second[column]
        along += gap * (2 * value - nearest[column] - second[column])
        length += gap * gap
    policy.midway += ((along < BAND * length) - policy.midway) / POSITION_MEMORY
    policy.near += ((abs(along - length) < BAND / 2 * length) - policy.near) / POSITION_MEMORY


@kernel
def labels_stopped(policy: SelfLabelPolicy) -> bool:
    return policy.gap > STOPPED_AFTER * (policy.usual_gap + 1)


@kernel
def centres_suffice(policy: SelfLabelPolicy, class_events: Ints) -> bool:
    rarest, total = np.inf, 0
    for events in class_events:
        rarest, total = min(rarest, events) if events else rarest, total + events
    luck = 0.5 / np.sqrt(policy.labels)  # the most that an error rate's standard error can be
    allowed = min(
        policy.ensemble_error + MOST_EXTRA_ERROR + luck, MOST_CENTRE_ERROR * rarest / total
    )
    return bool(policy.centre_error < allowed and policy.midway < MOST_MIDWAY * policy.near)
