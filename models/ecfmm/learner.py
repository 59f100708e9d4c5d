"""E-CFMM as a `Learner`."""

from dataclasses import dataclass
from itertools import pairwise
from math import isqrt

import numpy as np

from granulo.models.arrays import NONE, Columns, Decisions, Floats, Rule
from granulo.models.ecfmm.answering import answer, shared_id
from granulo.models.ecfmm.forest import BYTES_PER_ROW, Forest
from granulo.models.ecfmm.settings import BOX_SIZES, MEMBERS, EcfmmSettings
from granulo.models.ecfmm.training import events_at, fit
from granulo.models.ecfmm.window import Window
from granulo.models.minmax.learner import MinMax
from granulo.models.model import Learner
from granulo.models.preprocessing import ScaledBatch
from granulo.models.runtime.kernel import as_record
from granulo.models.state import Arrays, StoredState, flatten, nest
from granulo.models.store import GranuleCounts

LEAST_WINDOW = 10


@dataclass
class Schedule:
    next_fit: int
    labelled: int = 0


class Ecfmm(Learner):
    """It holds five CFMMs and a forest, fitted afresh at fixed counts of labelled events.

    Until the first fit the members learn online, and vote.
    """

    def __init__(self, settings: EcfmmSettings) -> None:
        self._settings = settings
        budget = settings.budget // MEMBERS
        self._members = [MinMax(settings, box_size=size, budget=budget) for size in BOX_SIZES]
        self._forest = Forest.empty()
        self._window = Window.empty(self._window_rows(0), 0)
        self._schedule = as_record(Schedule(settings.first_fit))

    def open_columns(self, columns: Columns) -> None:
        for member in self._members:
            member.open_columns(columns)
        width = max(self._window.low.shape[1], int(columns.indices.max()) + 1)
        self._window = self._window.with_columns(columns, width, self._window_rows(width))

    def process(self, batch: ScaledBatch) -> Decisions:
        schedule, events = self._schedule, len(batch.labels)
        counts = schedule.labelled + np.cumsum(batch.labels >= 0)
        decisions, start = Decisions.blank(events), 0
        while start < events:
            end = min(int(np.searchsorted(counts, schedule.next_fit)) + 1, events)
            part = self._process_between_fits(events_at(batch, slice(start, end)))
            for whole, piece in zip(decisions, part, strict=True):
                whole[start:end] = piece
            schedule.labelled, start = counts[end - 1], end
            if schedule.labelled == schedule.next_fit:
                self._fit(batch.span[end - 1], batch.classes)
                schedule.next_fit += self._settings.refit_every
        return decisions

    def rules(self) -> list[Rule]:
        return [
            rule._replace(granule=shared_id(position, rule.granule))
            for position, member in enumerate(self._members)
            for rule in member.rules()
        ]

    def counts(self) -> GranuleCounts:
        each = [member.counts() for member in self._members]
        return GranuleCounts(*map(int, np.sum([(c.held, c.made, c.evicted) for c in each], axis=0)))

    def boxes(self) -> list[list[Floats]]:
        own = [corners for member in self._members for corners in member.boxes()]
        return [*own, [self._window.low.T, self._window.high.T]]

    def most_bytes(self, columns: int, classes: int) -> int:
        settings = self._settings
        members = sum(member.most_bytes(columns, classes) for member in self._members)
        window = self._window_rows(columns) * (2 * columns + 1) * 8
        # The forest can date from when there were fewer columns, and so a longer window.
        forest = settings.trees * (self._window_rows(0) // 2) * BYTES_PER_ROW + 4 * classes
        return members + window + forest

    def state(self) -> Arrays:
        arrays = flatten("forest", self._forest) | flatten("window", self._window)
        for position, member in enumerate(self._members):
            arrays |= nest(f"member{position}", member.state())
        return arrays | flatten("schedule", self._schedule)

    def restore(self, stored: StoredState) -> None:
        self._forest = Forest.restored(stored)
        self._window = stored.load("window", self._window, labels=range(NONE, stored.classes))
        self._schedule = schedule = stored.load("schedule", self._schedule)
        stored.require(schedule.labelled < schedule.next_fit, "schedule", "has missed a fit")
        for position, member in enumerate(self._members):
            member.restore(stored.nested(f"member{position}"))

    def _window_rows(self, columns: int) -> int:
        window, work = self._settings.window, self._settings.fit_work * 10**6
        return min(window, max(isqrt(work // max(columns, 1)), LEAST_WINDOW)) if work else window

    def _process_between_fits(self, batch: ScaledBatch) -> Decisions:
        for start, end in pairwise([0, *np.flatnonzero(batch.replaced != NONE), len(batch.labels)]):
            rows = start + np.flatnonzero(batch.labels[start:end] >= 0)
            self._window.add(batch.low[rows], batch.high[rows], batch.labels[rows])
            if end < len(batch.replaced):
                self._window.take_back(batch.low[end], batch.replaced[end])
        members_learn = self._settings.keep_learning or not len(self._forest.root)
        return answer(self._members, self._forest, batch, members_learn)[0]

    def _fit(self, span: Floats, classes: int) -> None:
        low, high, labels = self._window.events()
        spans = np.tile(span, (len(labels), 1))
        events = ScaledBatch(low, high, (low + high) / 2, spans, labels, classes)
        random = np.random.default_rng([self._settings.seed, self._schedule.labelled])
        self._forest = fit(self._members, events, self._settings.trees, random)
