"""When an unlabelled event may be given a label.

A model that learns its own predictions repeats its mistakes until one class swallows another. So
the label comes from the nearest class centre, which the data hold in place; only once real labels
have stopped; and only if those showed that the centres alone classify this stream well.
"""

from dataclasses import dataclass

import numpy as np

from granulo.models.kernel import kernel

GAP_MEMORY = 20  # labels
STOPPED_AFTER = 10  # usual gaps between labels
ERROR_MEMORY = 200  # labels
MOST_CENTRE_ERROR = 0.15
MOST_EXTRA_ERROR = 0.02  # of the centres, over the whole ensemble's


@dataclass
class SelfLabelPolicy:
    labels: int = 0
    gap: int = 0  # unlabelled events since the last label
    usual_gap: float = 0.0
    centre_error: float = 0.0
    ensemble_error: float = 0.0


@kernel
def note_label(policy: SelfLabelPolicy, centre_wrong: bool, ensemble_wrong: bool) -> None:
    policy.labels += 1
    policy.usual_gap += (policy.gap - policy.usual_gap) / min(policy.labels, GAP_MEMORY)
    policy.gap = 0
    rate = 1 / min(policy.labels, ERROR_MEMORY)
    policy.centre_error += rate * (centre_wrong - policy.centre_error)
    policy.ensemble_error += rate * (ensemble_wrong - policy.ensemble_error)


@kernel
def labels_stopped(policy: SelfLabelPolicy) -> bool:
    return policy.gap > STOPPED_AFTER * (policy.usual_gap + 1)


@kernel
def centres_suffice(policy: SelfLabelPolicy) -> bool:
    luck = 0.5 / np.sqrt(policy.labels)  # the most that an error rate's standard error can be
    allowed = min(policy.ensemble_error + MOST_EXTRA_ERROR + luck, MOST_CENTRE_ERROR)
    return bool(policy.centre_error < allowed)
