"""How the members and the forest answer events together."""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import first_most
from granulo.models.arrays import NONE, Decisions, Floats, Ints
from granulo.models.ecfmm.descriptors import DESCRIPTORS, NEIGHBOURS, commonest, describe
from granulo.models.ecfmm.forest import Forest, probabilities
from granulo.models.ecfmm.settings import MEMBERS
from granulo.models.minmax.boxes import Network, has_room
from granulo.models.minmax.cutting import Trial
from granulo.models.minmax.learner import MinMax
from granulo.models.minmax.learning import learn, retract
from granulo.models.minmax.matching import Match, best_of_class
from granulo.models.preprocessing import ScaledBatch, sample_at
from granulo.models.runtime.kernel import entry, kernel, shared


class Workspace(NamedTuple):
    descriptors: Ints  # by event
    shortfall: Floats  # member by box
    distance: Floats
    ranked: Ints
    probability: Floats
    trial: Trial


def answer(
    members: list[MinMax], forest: Forest, batch: ScaledBatch, members_learn: bool
) -> tuple[Decisions, Ints]:
    """Return the decisions, and each event's descriptors."""
    events, columns = batch.low.shape
    decisions, row = Decisions.blank(events), 0
    descriptors = np.empty((events, MEMBERS * DESCRIPTORS), np.int64)
    while row < events:
        nets = tuple(member.network(events - row if members_learn else 0) for member in members)
        slots = max(len(net.boxes.id) for net in nets)
        shortfall, distance = np.empty((2, MEMBERS, slots))
        ranked, probability = np.empty(NEIGHBOURS, np.int64), np.empty(len(forest.classes))
        trial = Trial.blank(columns, slots)
        work = Workspace(descriptors, shortfall, distance, ranked, probability, trial)
        row = _predict_and_learn(nets, forest, batch, row, members_learn, work, decisions)
    return decisions, descriptors


@shared
def shared_id(member: int, own_id: int) -> int:
    """Return a box's id among those of all members."""
    return own_id * MEMBERS + member


@entry
def _predict_and_learn(
    nets: tuple[Network, ...],
    forest: Forest,
    batch: ScaledBatch,
    start: int,
    members_learn: bool,
    work: Workspace,
    decisions: Decisions,
) -> int:
    """Returns the row at which it stopped, which is early if a member needs more room."""
    for row in range(start, len(batch.labels)):
        sample, descriptors = sample_at(batch, row), work.descriptors[row]
        for member, net in enumerate(nets):
            if not has_room(net):
                return row
            match = Match(work.shortfall[member], work.distance[member])
            if members_learn and sample.replaced != NONE:
                retract(net, sample, match)
            describe(net, sample, match, work.ranked, descriptors[member * DESCRIPTORS :])

        label, decisions.probability[row] = _decide(forest, descriptors, work.probability)
        decisions.label[row] = label
        least = np.inf
        for member, net in enumerate(nets):
            match = Match(work.shortfall[member], work.distance[member])
            slot = best_of_class(net, label, match.shortfall)
            if slot != NONE and match.shortfall[slot] < least:
                least = match.shortfall[slot]
                decisions.granule[row] = shared_id(member, net.boxes.id[slot])
            if members_learn and sample.label >= 0:
                learn(net, sample, match, work.trial)
    return len(batch.labels)


@kernel
def _decide(forest: Forest, descriptors: Ints, probability: Floats) -> tuple[int, float]:
    """Return the forest's class and probability, unless the members vote for one it never saw."""
    vote = commonest(descriptors[::DESCRIPTORS])
    if vote not in forest.classes:
        return vote, np.nan
    probabilities(forest, descriptors, probability)
    best = first_most(probability, len(probability))
    return int(forest.classes[best]), probability[best]
