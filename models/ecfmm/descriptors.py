"""The ten integers in which a member describes a sample (§2.5, step 2)."""

from enum import IntEnum

import numpy as np

from granulo.models.arrays import NONE, Floats, Ints
from granulo.models.minmax.boxes import Network
from granulo.models.minmax.matching import Match, measure, winner
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import kernel

NEIGHBOURS = 5


class Descriptor(IntEnum):
    """The winner is the box that decides, and the top boxes share its membership."""

    WINNER_CLASS = 0
    WINNER_SAMPLES = 1
    TOP_ALLIES = 2  # top boxes of the winner's class
    TOP_RIVALS = 3
    NEAREST_CLASS = 4  # by centroid
    OLDEST_TOP_CLASS = 5
    INSIDE = 6
    NEAREST_VOTE = 7
    MEMBERSHIP_VOTE = 8
    WINNER_GRADE = 9


DESCRIPTORS = len(Descriptor)


@kernel
def describe(net: Network, sample: Sample, match: Match, ranked: Ints, out: Ints) -> None:
    """Write the descriptors to `out`, and fill `match`. `ranked` is working space."""
    measure(net, sample, match)
    best = winner(net, sample, match)
    if best == NONE:
        out[:] = NONE
        return
    boxes, labels = net.boxes, net.boxes.label[: net.counts.held]
    allies = rivals = 0
    for slot, label in enumerate(labels):
        if match.shortfall[slot] == match.shortfall[best]:
            allies += label == labels[best]
            rivals += label != labels[best]
    out[Descriptor.WINNER_CLASS.value] = labels[best]
    out[Descriptor.WINNER_SAMPLES.value] = np.ceil(boxes.samples[best])
    out[Descriptor.TOP_ALLIES.value] = allies
    out[Descriptor.TOP_RIVALS.value] = rivals
    out[Descriptor.INSIDE.value] = match.shortfall[best] == 0
    out[Descriptor.WINNER_GRADE.value] = boxes.grade[best]

    leading = ranked[: len(labels)]
    _rank_classes(match.distance, labels, leading)
    out[Descriptor.NEAREST_CLASS.value] = leading[0]
    out[Descriptor.NEAREST_VOTE.value] = commonest(leading)
    _rank_classes(match.shortfall, labels, leading)
    out[Descriptor.OLDEST_TOP_CLASS.value] = leading[0]
    out[Descriptor.MEMBERSHIP_VOTE.value] = commonest(leading)


@kernel
def _rank_classes(cost: Floats, labels: Ints, ranked: Ints) -> None:
    """Fill `ranked` with the classes of the boxes of least cost; the older first on a tie."""
    for slot in range(len(labels)):
        place = min(slot, len(ranked))
        while place > 0 and cost[slot] < cost[ranked[place - 1]]:
            if place < len(ranked):
                ranked[place] = ranked[place - 1]
            place -= 1
        if place < len(ranked):
            ranked[place] = slot
    for place, slot in enumerate(ranked):
        ranked[place] = labels[slot]


@kernel
def commonest(classes: Ints) -> int:
    """A tie goes to the class that comes first."""
    best, most = NONE, 0
    for label in classes:
        votes = 0
        for other in classes:
            votes += other == label
        if votes > most:
            best, most = label, votes
    return best
