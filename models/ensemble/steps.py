"""Predicting one event, and learning it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import first_most
from granulo.models.arrays import NONE, UNLABELLED, WITHHELD, Decisions, Floats
from granulo.models.ensemble.classes import (
    CENTRE,
    Classes,
    forget_regressions,
    learn_class,
    vote_by_class,
)
from granulo.models.ensemble.combiner import GRANULE_VOTES, VOTES, Combiner, combine, learn_weights
from granulo.models.ensemble.forgetting import ErrorJump, error_jumped
from granulo.models.ensemble.granules import COARSE, MEMBERS, Members, drop_idle
from granulo.models.ensemble.members import absorb, nudge, weaken_rivals
from granulo.models.ensemble.neighbours import Neighbours, deciding, measure, search, vote
from granulo.models.ensemble.relevance import learn_relevance
from granulo.models.ensemble.self_labels import (
    SelfLabelPolicy,
    centres_suffice,
    labels_stopped,
    note_label,
)
from granulo.models.ensemble.settings import EnsembleSettings
from granulo.models.ensemble.standardizer import (
    Point,
    Standardizer,
    follow,
    locate,
    refit,
    standardize,
)
from granulo.models.kernel import entry, inlined
from granulo.models.preprocessing import ScaledBatch, sample_at
from granulo.models.store import whole_lines

SURE_ENOUGH = 0.7  # the probability at which an unlabelled event may nudge granules
KEPT_STEPS = 15  # at a drift, granules that took an event this lately belong to the new concept


@dataclass
class Progress:
    step: int = 0  # events learned with a label, real or not
    classes: int = 0  # every label learned is below this


class Parts(NamedTuple):
    members: Members
    standardizer: Standardizer
    relevance: Floats
    classes: Classes
    combiner: Combiner
    progress: Progress
    jump: ErrorJump
    policy: SelfLabelPolicy
    settings: EnsembleSettings


class Work(NamedTuple):
    """Working space. Learning an event reads what predicting it left here."""

    point: Point
    found: Neighbours
    votes: Floats  # vote by class
    probability: Floats

    @classmethod
    def blank(cls, columns: int, slots: int, classes: int) -> "Work":
        found = Neighbours.blank(slots, classes)
        return cls(Point.blank(columns), found, np.zeros((VOTES, classes)), np.zeros(classes))


@entry
def predict_and_learn(parts: Parts, work: Work, batch: ScaledBatch, decisions: Decisions) -> None:
    members, standardizer, point = parts.members, parts.standardizer, work.point
    for row in range(len(batch.labels)):
        sample = sample_at(batch, row)
        standardize(standardizer, sample, point)
        locate(standardizer, sample.middle, point.middle)
        predicted = _predict(parts, work)
        if predicted != NONE:
            decisions.label[row] = predicted
            decisions.granule[row] = deciding(members.granules, work.found, predicted)
            decisions.probability[row] = work.probability[predicted]
        label = sample.label
        if label == WITHHELD or (label == UNLABELLED and not parts.settings.self_label):
            continue

        follow(standardizer, sample)
        if refit(standardizer, sample, members.granules, members.counts.held):
            standardize(standardizer, sample, point)
            locate(standardizer, sample.middle, point.middle)
        if label == UNLABELLED:
            label = _self_label(parts, work, predicted)
        else:
            _learn_from_outcome(parts, work, predicted, label)
        if label != NONE:
            locate(standardizer, sample.low, point.low)
            locate(standardizer, sample.high, point.high)
            _learn_example(parts, work, label)
        if sample.label >= 0 and error_jumped(parts.jump, predicted != label):
            _forget(parts)


@inlined
def _predict(parts: Parts, work: Work) -> int:
    members, known, found = parts.members, parts.progress.classes, work.found
    distance = found.distance[: whole_lines(members.counts.held)]  # leaves no slow remainder
    measure(members.granules.centroid, work.point, parts.relevance, distance)
    for member in range(MEMBERS):
        search(members, member, found)
    if known == 0:
        return NONE
    vote(members.granules, found, known, work.votes)
    vote_by_class(parts.classes, known, work.point, work.votes[GRANULE_VOTES:])
    combine(parts.combiner, work.votes, parts.classes.events, known, work.probability)
    return first_most(work.probability, known)


@inlined
def _self_label(parts: Parts, work: Work, predicted: int) -> int:
    """The class to learn an unlabelled event as, or NONE. While labels last, it may only nudge."""
    if predicted == NONE:
        return NONE
    parts.policy.gap += 1
    if labels_stopped(parts.policy):
        return _nearest_centre(parts, work) if centres_suffice(parts.policy) else NONE
    if work.probability[predicted] >= SURE_ENOUGH:
        nudge(parts.members.granules, work.found, work.point, predicted)
    return NONE


@inlined
def _learn_from_outcome(parts: Parts, work: Work, predicted: int, label: int) -> None:
    """What only a real label can teach: which votes, columns and granules to trust."""
    granules, known = parts.members.granules, parts.progress.classes
    note_label(
        parts.policy, known == 0 or _nearest_centre(parts, work) != label, predicted != label
    )
    if parts.classes.events[label]:
        learn_weights(parts.combiner, work.votes, known, work.probability, label)
    for member in range(COARSE, MEMBERS):
        step = parts.progress.step
        learn_relevance(
            parts.relevance, granules.centroid, work.found, member, work.point, label, step
        )
    weaken_rivals(granules, work.found, label, known)


@inlined
def _learn_example(parts: Parts, work: Work, label: int) -> None:
    progress = parts.progress
    progress.step += 1
    progress.classes = max(progress.classes, label + 1)
    votes = work.votes[GRANULE_VOTES:]
    learn_class(parts.classes, progress.classes, work.point, votes, label)
    absorb(parts.members, work.found, work.point, parts.relevance, label, progress.step)


@inlined
def _nearest_centre(parts: Parts, work: Work) -> int:
    return first_most(work.votes[GRANULE_VOTES + CENTRE], parts.progress.classes)


@inlined
def _forget(parts: Parts) -> None:
    if parts.settings.forget_on_drift:
        drop_idle(parts.members, parts.progress.step - KEPT_STEPS)
        forget_regressions(parts.classes)
