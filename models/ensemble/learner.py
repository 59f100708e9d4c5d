"""The ensemble as a `Forecaster`."""

from collections.abc import Callable

import numpy as np

from granulo.models.arrays import NONE, Columns, Decisions, Flags, Floats, MeasuredRule, Rule
from granulo.models.ensemble.binning import OTHER
from granulo.models.ensemble.blend import Blend
from granulo.models.ensemble.blurring import blur
from granulo.models.ensemble.corrections import Corrections
from granulo.models.ensemble.decision import RecentChances
from granulo.models.ensemble.granular.member import Granular
from granulo.models.ensemble.inflation import Inflation
from granulo.models.ensemble.mix import TREES, Mix
from granulo.models.ensemble.parts import Parts, Prepared, Work
from granulo.models.ensemble.reliance import reliance
from granulo.models.ensemble.resting import Rest
from granulo.models.ensemble.rules import measured_rules
from granulo.models.ensemble.settings import EnsembleSettings
from granulo.models.ensemble.shares import Shares, outputs_for
from granulo.models.ensemble.steps import until_upkeep
from granulo.models.ensemble.tabular import Tabular
from granulo.models.ensemble.window import MOST_ROWS
from granulo.models.ensemble.words.member import NO_WORDS, Words
from granulo.models.ensemble.words.tokens import NO_TEXTS, Texts, key_of_phrase
from granulo.models.ensemble.words.weights import bytes_for
from granulo.models.entities.scores import NO_SCORES, EarlierScores
from granulo.models.forecasts import Forecasts, Request, no_ranks
from granulo.models.model import Forecaster
from granulo.models.preprocessing import ScaledBatch
from granulo.models.runtime.kernel import as_record
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, flatten
from granulo.models.store import GranuleCounts

ENOUGH_LABELS = 2000
LEAST_ROOM, MOST_ROOM = 8, 512  # events


class Ensemble(Forecaster):
    def __init__(self, settings: EnsembleSettings) -> None:
        self._granular = Granular(settings)
        self._tabular = Tabular(MOST_ROWS)
        self._shares = Shares.empty()
        self._inflation = Inflation.none()
        self._words = NO_WORDS
        self._texts: list[int] = []  # columns
        self._room = self._classes = 0
        self._weigh_afresh()

    def _weigh_afresh(self) -> None:
        """Start with no record of how the members do."""
        self._mix = Mix.untrained()
        self._blend = as_record(Blend())
        self._rest = Rest.first()
        self._rest.start_again(self._tabular.schedule.labels)
        self._chances = RecentChances.unused()
        self._corrections = Corrections.none(self._mix)
        # Gathering the parts takes as long as several events, so it is done for a few at once.
        self._prepared: Pinned[Prepared] | None = None

    def open_columns(self, columns: Columns) -> None:
        self._granular.open_columns(columns)
        self._tabular.open_columns(columns)
        if texts := columns.indices[columns.is_text].tolist():
            self._words = (self._words if self._texts else Words.untrained()).with_texts(len(texts))
            self._texts += texts
        self._room = 0

    def forget_category(self, column: int, slot: int) -> None:
        self._granular.forget_category(column, slot)
        self._tabular.forget_category(column, slot)

    def forget_words(self, column: int, phrases: bytes | None = None) -> None:
        self._words.forget(column, phrases)

    def knows_phrase(self, column: int, phrase: int) -> bool:
        return key_of_phrase(column, phrase) in self._words.weights.heads["key"]

    def drop_events(
        self, column: int, match: Callable[[Floats], Flags], slots: list[int] | None
    ) -> int:
        tabular = self._tabular
        window, rows = tabular.window, tabular.window.cursor.rows
        if slots is None:
            binning, values = tabular.binning, window.values[:rows, tabular.binning.place[column]]
            goes, number = match(values), binning.place[column]
            self._granular.drop_numbers(column, match, np.unique(values[goes]))
            binning.lower_edges(number, match(binning.edges[number]), values[~goes])
        else:
            goes = np.isin(window.bins[column, :rows], [own for own in slots if own < OTHER])
            self._granular.drop_categories(column, slots)
        window.drop(goes)
        return int(goes.sum())

    def make_shareable(self, private: list[int]) -> None:
        for column in {*private} & {*self._texts}:
            self._words.forget(column, None)
        self._granular.blur(private)
        blur(self._tabular.window, self._tabular.binning, private)
        self._tabular.fit_afresh(self._priors)
        self._corrections = Corrections.none(self._mix)  # which count the file's events
        if private:  # or it would be as sure as it was with those columns
            self._weigh_afresh()

    def set_horizon(self, horizon: int) -> None:
        self._tabular.set_horizon(horizon)
        self._room = 0

    def process(self, batch: ScaledBatch) -> Decisions:
        none = np.full(len(batch.labels), NONE)
        is_empty = np.asarray(np.isnan(batch.middle).all(axis=1) & (batch.middle.size > 0))
        forecasts = Forecasts.blank(none, is_empty, no_ranks(len(none), 0), batch.classes)
        decisions = Decisions.blank(len(none))
        self.forecast(batch, as_record(Request()), forecasts, decisions)
        return decisions

    def forecast(
        self,
        batch: ScaledBatch,
        request: Request,
        forecasts: Forecasts,
        decisions: Decisions,
        scores: Pinned[EarlierScores] = NO_SCORES,
        texts: Pinned[Texts] = NO_TEXTS,
    ) -> None:
        events, row = len(batch.labels), 0
        if self._prepared is None or self._room <= events or self._classes != batch.classes:
            self._prepared = Pinned(self._prepare(events, batch.classes))
        self._room -= events
        given = decisions, forecasts, scores, texts
        while (row := until_upkeep(self._prepared, batch, request, row, *given)) != NONE:
            self._keep_up()
            parts = self._prepared.value.parts
            if not (self._tabular.is_in(parts.tabular) and self._words is parts.words):
                self._prepared = Pinned(self._prepare(events - row, batch.classes))
                self._room -= events - row

    def _prepare(self, events: int, classes: int) -> Prepared:
        ahead = min(self._granular.examples // 2 + LEAST_ROOM, MOST_ROOM)
        self._room, self._classes = events + ahead, classes
        granular, granular_work = self._granular.prepare(self._room, classes)
        work = self._prepared.value.work if self._prepared else None
        if work is None or work.granular is not granular_work:
            work = Work.blank(granular_work)
            self._shares = self._shares.with_classes(len(granular_work.scores))
            self._corrections = self._corrections.with_classes(len(granular_work.scores))
            self._inflation = self._inflation.with_classes(len(granular_work.scores))
        if self._texts:
            self._words = self._words.with_room(self._tabular.horizon, classes)
        own = self._shares, self._mix, self._blend, self._rest, self._chances
        parts = Parts(
            granular,
            self._tabular.prepare(self._room, classes),
            *own,
            self._corrections,
            self._inflation,
            self._words,
        )
        return Prepared(parts, work)

    @property
    def _priors(self) -> Floats:
        return self._shares.logit[: outputs_for(self._granular.classes) + 1]

    def _keep_up(self) -> None:
        labels, rest = self._tabular.schedule.labels, self._rest
        if self._words.record.tokens > self._words.most_tokens:
            self._words = self._words.grown()
        if self._tabular.schedule.has_drifted:
            rest.start_again(labels)
            self._mix.trust_granules()
        priors = self._priors
        if self._tabular.schedule.needs_refit:
            self._corrections.refit(self._tabular, self._mix, self._shares, priors)
            self._tabular.schedule.needs_refit = False
        self._tabular.keep_up(priors, rest.is_awake[TREES], rest.is_catching_up(TREES, labels))

    def rules(self) -> list[Rule]:
        return self._granular.rules()

    def measured_rules(self) -> list[MeasuredRule]:
        tabular = self._tabular
        if tabular.schedule.labels < min(self._granular.examples / 2, ENOUGH_LABELS):
            return []  # the granules are much older, and know more than the window can show
        return measured_rules(self.rules(), tabular.forest, tabular.binning, tabular.window)

    def reliance(self) -> Floats:
        classes = self._granular.classes
        effects = reliance(self._tabular.prepare(0, classes), self._mix.weight, classes)
        record = self._words.record
        effects[self._texts] = record.trust * record.effect / max(len(self._texts), 1)
        return effects

    def used_columns(self) -> Flags:
        return self._tabular.binning.is_used

    def counts(self) -> GranuleCounts:
        return self._granular.counts()

    def most_bytes(self, columns: int, classes: int) -> int:
        members = (
            member.most_bytes(columns, classes) for member in (self._granular, self._tabular)
        )
        return (
            sum(members)
            + 40 * classes
            + self._chances.counts.nbytes
            + self._corrections.mixes.nbytes
        )

    def history_bytes(self, horizon: int, classes: int) -> int:
        words = bytes_for(horizon, classes) if self._texts else 0
        return self._tabular.history_bytes(horizon, classes) + words

    def state(self) -> Arrays:
        classes = self._granular.classes
        return (
            self._granular.state()
            | self._tabular.state(classes)
            | flatten("shares", self._shares.with_classes(classes))
            | self._mix.state()
            | flatten("blend", self._blend)
            | flatten("inflation", self._inflation.with_classes(classes))
            | flatten("rest", self._rest)
            | flatten("ration", self._chances)
            | self._corrections.state(classes)
            | (self._words.state(classes) if self._texts else {})
        )

    def restore(self, stored: StoredState) -> None:
        self._granular.restore(stored)
        self._tabular.restore(stored, self._granular.classes)
        self._shares = stored.load("shares", self._shares.with_classes(self._granular.classes))
        self._mix = self._mix.restored(stored)
        self._blend = stored.load("blend", self._blend)
        stored.require(0 <= self._blend.weight <= 1, "blend", "is out of range")
        self._inflation = stored.load(
            "inflation", self._inflation.with_classes(self._granular.classes)
        )
        self._rest = stored.load("rest", self._rest)
        stored.require(self._rest.is_awake.any(), "rest", "leaves no member awake")
        self._chances = stored.load("ration", self._chances)
        self._corrections = self._corrections.restored(stored, self._granular.classes)
        if self._texts:
            self._words = self._words.restored(stored, self._granular.classes)
