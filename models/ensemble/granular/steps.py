"""Predicting one event, and learning it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import first_most
from granulo.models.arrays import NONE, UNLABELLED, WITHHELD, Flags, Floats, Ints
from granulo.models.ensemble.granular.classes import (
    CENTRE,
    FAST,
    SLOW,
    USUAL,
    Classes,
    forget_regressions,
    learn_class,
    vote_by_class,
    vote_for_usual,
)
from granulo.models.ensemble.granular.combiner import (
    GRANULE_VOTES,
    VOTES,
    Combiner,
    combine,
    learn_weights,
)
from granulo.models.ensemble.granular.forgetting import ErrorJump, error_jumped
from granulo.models.ensemble.granular.granules import COARSE, RECENT, TIERS, Tiers, drop_idle
from granulo.models.ensemble.granular.neighbours import Neighbours, measure, search, vote
from granulo.models.ensemble.granular.relevance import learn_relevance
from granulo.models.ensemble.granular.self_labels import (
    SelfLabelPolicy,
    centres_suffice,
    labels_stopped,
    note_label,
    note_position,
)
from granulo.models.ensemble.granular.standardizer import (
    Point,
    Standardizer,
    follow,
    locate,
    refit,
    standardize,
)
from granulo.models.ensemble.granular.updates import absorb, nudge, retract, weaken_rivals
from granulo.models.ensemble.settings import EnsembleSettings
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import inlined
from granulo.models.store import whole_lines

SURE_ENOUGH = 0.7  # the probability at which an unlabelled event may nudge granules
KEPT_STEPS = 15  # at a drift, granules that took an event this lately belong to the new concept


@dataclass
class Progress:
    step: int = 0  # events learned with a label, real or not
    classes: int = 0  # every label learned is below this


class Parts(NamedTuple):
    tiers: Tiers
    standardizer: Standardizer
    relevance: Floats
    classes: Classes
    combiner: Combiner
    progress: Progress
    jump: ErrorJump
    policy: SelfLabelPolicy
    settings: EnsembleSettings
    class_columns: Ints  # whose slots are classes


class Work(NamedTuple):
    """Working space. Learning an event reads what predicting it left here."""

    point: Point
    found: Neighbours
    votes: Floats  # vote by class
    scores: Floats  # these two by class
    probability: Floats

    @classmethod
    def blank(cls, is_category: Flags, slots: int, classes: int) -> "Work":
        point, found = Point.blank(is_category), Neighbours.blank(slots, classes)
        return cls(point, found, np.zeros((VOTES, classes)), *np.zeros((2, classes)))


@inlined
def predict(parts: Parts, work: Work, sample: Sample) -> int:
    """The likeliest class. It leaves each class's logit in `work.scores`."""
    tiers, known, found, point = parts.tiers, parts.progress.classes, work.found, work.point
    standardize(parts.standardizer, sample, point)
    locate(parts.standardizer, sample.middle, point.middle)
    distance = found.distance[: whole_lines(tiers.counts.held)]  # leaves no slow remainder
    measure(tiers.granules.centroid, point, parts.relevance, distance)
    if 0 <= sample.replaced < known:
        retract(tiers, distance, point, parts.relevance, sample.replaced, sample.label)
    for tier in range(TIERS):
        search(tiers, tier, found)
    if known == 0:
        return NONE
    vote(tiers.granules, found, known, work.votes)
    vote_by_class(parts.classes, known, point, work.votes[GRANULE_VOTES:])
    vote_for_usual(parts.class_columns, sample.middle, work.votes[GRANULE_VOTES + USUAL])
    combine(parts.combiner, work.votes, parts.classes.events, work.scores[:known], work.probability)
    return first_most(work.probability, known)


@inlined
def learn(parts: Parts, work: Work, sample: Sample, predicted: int, is_burst: bool) -> None:
    """Call this after `predict`. `is_burst` marks one of a burst of corrections."""
    tiers, standardizer, point, label = parts.tiers, parts.standardizer, work.point, sample.label
    if label == WITHHELD or (label == UNLABELLED and not parts.settings.self_label):
        return
    if label == UNLABELLED:
        parts.policy.gap += 1
        if labels_stopped(parts.policy) and not centres_suffice(parts.policy, parts.classes.events):
            return
    _note_position(parts, work)
    follow(standardizer, sample, point.is_category)
    if refit(standardizer, sample, tiers.granules, tiers.counts.held):
        standardize(standardizer, sample, point)
        locate(standardizer, sample.middle, point.middle)
    if label == UNLABELLED:
        label = _self_label(parts, work, predicted)
    elif not is_burst:
        _learn_from_outcome(parts, work, predicted, label, sample.replaced)
    if label != NONE:
        locate(standardizer, sample.low, point.low)
        locate(standardizer, sample.high, point.high)
        _learn_example(parts, work, label, is_burst and parts.classes.events[label] > 0)
    if sample.label >= 0 and not is_burst and error_jumped(parts.jump, predicted != label):
        _forget(parts)


@inlined
def is_self_labelling(parts: Parts) -> bool:
    return labels_stopped(parts.policy) and centres_suffice(parts.policy, parts.classes.events)


@inlined
def _self_label(parts: Parts, work: Work, predicted: int) -> int:
    """The class to learn an unlabelled event as, or NONE. While labels last, it may only nudge."""
    if predicted == NONE:
        return NONE
    if labels_stopped(parts.policy):
        return _nearest_centre(parts, work)
    if work.probability[predicted] >= SURE_ENOUGH:
        nudge(parts.tiers.granules, work.found, work.point, predicted)
    return NONE


@inlined
def _learn_from_outcome(
    parts: Parts, work: Work, predicted: int, label: int, replaced: int
) -> None:
    """What only a real label can teach: which votes, columns and granules to trust."""
    granules, known = parts.tiers.granules, parts.progress.classes
    note_label(
        parts.policy, known == 0 or _nearest_centre(parts, work) != label, predicted != label
    )
    # Errors are counted from a replaced label, which makes up for the steps that it caused.
    is_correction = 0 <= replaced < known
    if is_correction:
        _make_certain(work.probability[:known], replaced)
    if parts.classes.events[label]:
        learn_weights(parts.combiner, work.votes, known, work.probability, label)
    if is_correction:
        _make_certain(work.votes[GRANULE_VOTES + SLOW], replaced)
        _make_certain(work.votes[GRANULE_VOTES + FAST], replaced)
    for tier in range(COARSE, TIERS):
        step = parts.progress.step
        learn_relevance(
            parts.relevance, granules.centroid, work.found, tier, work.point, label, step
        )
    weaken_rivals(granules, work.found, label, known)


@inlined
def _make_certain(probability: Floats, label: int) -> None:
    for other in range(len(probability)):
        probability[other] = other == label


@inlined
def _learn_example(parts: Parts, work: Work, label: int, is_burst: bool) -> None:
    """A burst's corrections are often all of one class, which would mislead the quick learners."""
    progress = parts.progress
    progress.step += 1
    progress.classes = max(progress.classes, label + 1)
    votes = work.votes[GRANULE_VOTES:]
    if not is_burst:
        learn_class(parts.classes, progress.classes, work.point, votes, label)
    first = COARSE if is_burst else RECENT
    absorb(parts.tiers, work.found, work.point, parts.relevance, label, progress.step, first)


@inlined
def _nearest_centre(parts: Parts, work: Work) -> int:
    return first_most(work.votes[GRANULE_VOTES + CENTRE], parts.progress.classes)


@inlined
def _note_position(parts: Parts, work: Work) -> None:
    nearness, known = work.votes[GRANULE_VOTES + CENTRE], parts.progress.classes
    if known > 1:
        nearest = _nearest_centre(parts, work)
        second = int(nearest == 0)
        for label in range(known):
            second = label if label != nearest and nearness[label] > nearness[second] else second
        centres = parts.classes.centre
        note_position(parts.policy, work.point.standard, centres[nearest], centres[second])


@inlined
def _forget(parts: Parts) -> None:
    if parts.settings.forget_on_drift:
        drop_idle(parts.tiers, parts.progress.step - KEPT_STEPS)
        forget_regressions(parts.classes)
