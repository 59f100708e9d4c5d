"""How common each class is, which is what the members start from."""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import log
from granulo.models.arrays import Floats
from granulo.models.runtime.kernel import inlined, shared
from granulo.models.state import padded

MEMORY = 2**14  # labels, after which the counts are halved
# The additive model and the trees tell the first classes apart, and leave later ones to granules.
# They give a logit for each against class 0, so two classes take one output.
MOST_OUTPUTS = 31


class Shares(NamedTuple):
    labels: Floats  # by class
    logit: Floats  # by class; minus infinity until it has had a label
    total: Floats  # one value: the counts' sum

    @classmethod
    def empty(cls) -> "Shares":
        return cls(np.empty(0), np.empty(0), np.zeros(1))

    def recount(self, weights: Floats) -> None:
        """In these proportions. Taking labels back goes too far where they have been halved."""
        self.labels[:] = weights * (self.total[0] / sum(weights.tolist()))
        for label in np.flatnonzero(self.logit > -np.inf).tolist():
            self.logit[label] = log(self.labels[label] + 0.5)

    def with_classes(self, classes: int) -> "Shares":
        count, logit = padded(self.labels, classes), padded(self.logit, classes, fill=-np.inf)
        return Shares(count[:classes], logit[:classes], self.total)


@shared
def outputs_for(classes: int) -> int:
    return min(max(classes - 1, 0), MOST_OUTPUTS)


@inlined
def uncount_label(shares: Shares, label: int) -> None:
    taken = min(shares.labels[label], 1.0)
    shares.labels[label] -= taken
    shares.total[0] -= taken
    shares.logit[label] = log(shares.labels[label] + 0.5)


@inlined
def count_label(shares: Shares, label: int) -> None:
    shares.labels[label] += 1
    shares.total[0] += 1
    shares.logit[label] = log(shares.labels[label] + 0.5)
    if shares.total[0] >= MEMORY:
        shares.total[0] /= 2
        for other, count in enumerate(shares.labels):
            if shares.logit[other] > -np.inf:
                shares.labels[other], shares.logit[other] = count / 2, log(count / 2 + 0.5)
