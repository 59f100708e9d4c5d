"""The paper's training, on one batch of labelled events (§2.5)."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from granulo.models.arrays import WITHHELD, Ints
from granulo.models.ecfmm.answering import answer
from granulo.models.ecfmm.forest import Forest, grow
from granulo.models.ecfmm.selection import select
from granulo.models.minmax.boxes import TOP_GRADE
from granulo.models.minmax.learner import MinMax
from granulo.models.preprocessing import ScaledBatch

PATIENCE = 3  # turns without a new best, after which a member retires
MOST_CYCLES = 50


@dataclass
class TurnErrors:
    """It holds how a member has done in its turns."""

    fewest_errors: float = np.inf
    turns_since: int = 0

    @property
    def retired(self) -> bool:
        return self.fewest_errors == 0 or self.turns_since == PATIENCE

    def note(self, errors: int) -> None:
        self.turns_since = 0 if errors < self.fewest_errors else self.turns_since + 1
        self.fewest_errors = min(self.fewest_errors, errors)


def fit(
    members: list[MinMax], events: ScaledBatch, trees: int, random: np.random.Generator
) -> Forest:
    """Train the members afresh on half of the events, and a forest on the other half."""
    for_members, for_forest = (events_at(events, rows) for rows in halves(events.labels, random))
    pass_errors_on(members, for_members, random)
    for member in members:
        grade_boxes(member, for_members)
    _, descriptors = answer(members, Forest.empty(), for_forest, members_learn=False)
    columns = select(descriptors, for_forest.labels)
    return grow(descriptors, for_forest.labels, columns, trees, int(random.integers(2**32)))


def events_at(batch: ScaledBatch, rows: Ints | slice) -> ScaledBatch:
    low, high, middle, span = (array[rows] for array in batch[:4])
    replaced = batch.replaced[rows] if len(batch.replaced) else batch.replaced
    return ScaledBatch(low, high, middle, span, batch.labels[rows], batch.classes, replaced)


def halves(labels: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Deal the rows into two halves, class by class."""
    shuffled = random.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return by_class[::2], by_class[1::2]


def pass_errors_on(members: list[MinMax], events: ScaledBatch, random: np.random.Generator) -> None:
    """In turn, each member learns what the one before got wrong, made up to a third of the rows."""
    rows = np.arange(len(events.labels))
    third = ceil(len(rows) / 3)
    for member in members:
        member.clear()
        member.process(events_at(events, random.permutation(rows)[:third]))

    records, errors = [TurnErrors() for _ in members], rows[:0]
    for _ in range(MOST_CYCLES):
        for member, record in zip(members, records, strict=True):
            if record.retired:
                continue
            others = random.permutation(np.setdiff1d(rows, errors))[: third - len(errors)]
            turn = random.permutation(np.concatenate([errors, others]))
            batch = events_at(events, turn)
            errors = turn[member.process(_unseen(batch)).label != batch.labels]
            record.note(len(errors))
            member.process(batch)


def grade_boxes(member: MinMax, events: ScaledBatch) -> None:
    """Grade each box by its accuracy on the events that it decides, or 0 if there are none."""
    decisions = member.process(_unseen(events))
    boxes, held = member.network().boxes, member.counts().held
    winners = np.searchsorted(boxes.id[:held], decisions.granule)
    wins = np.bincount(winners, minlength=held)
    hits = np.bincount(winners[decisions.label == events.labels], minlength=held)
    boxes.grade[:held] = TOP_GRADE * hits // np.maximum(wins, 1)


def _unseen(batch: ScaledBatch) -> ScaledBatch:
    return batch._replace(labels=np.full_like(batch.labels, WITHHELD))
