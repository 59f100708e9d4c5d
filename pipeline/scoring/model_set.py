"""A stream's models and baselines, which all answer the same events and are all scored."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from granulo.models.arrays import NONE, Batch
from granulo.models.baselines import Baselines
from granulo.models.calibration import Calibration, calibrate
from granulo.models.ensemble.words.tokens import Texts
from granulo.models.entities.scores import NO_SCORES
from granulo.models.forecasts import Request
from granulo.models.outliers.normality import ClassScores
from granulo.models.preprocessing import Preprocessor
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import (
    Arrays,
    Stored,
    StoredState,
    flatten,
    nest,
    positions_in,
    rearranged,
)
from granulo.pipeline.features.histories import EntityHistories
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.scoring.alarms import Alarms
from granulo.pipeline.scoring.estimates import Estimates, add_estimates
from granulo.pipeline.scoring.gathering import exchange
from granulo.pipeline.scoring.incumbent import complete_answers
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.scoring.published import publish
from granulo.pipeline.scoring.result import BatchResult
from granulo.pipeline.scoring.scores import Scores, add_scores
from granulo.pipeline.scoring.track_record import RECENT_BYTES, TrackRecord
from granulo.pipeline.scoring.workspace import Workspace
from granulo.pipeline.settings import BASELINES, INCUMBENT, ModelSpec

INCUMBENT_LABELS = 10_000  # that it is taken to have learned from, so it may be sure from the start


class ModelSet:
    """The models of one stream, with their shared scale, their scores and the stream's alarms.

    Scores have a row for each of `predictors`: the published model, the other models, any
    incumbent, and then the baselines. Every model has all the stream's columns.
    """

    def __init__(self, specs: list[ModelSpec], schema: Schema) -> None:
        """The first model is the one that is published."""
        self.scores = Scores.empty(len(specs) + len(BASELINES))
        self.estimates = Estimates.empty(len(specs))
        self.incumbent: TrackRecord | None = None  # once an event has had its answer
        self.retracted: Counter[str] = Counter()  # right guesses that a correction made wrong
        self.unanswered: Counter[str] = Counter()  # events, whether or not their labels come
        self.outliers = self.input_drifts = 0  # since it was made or loaded
        self.alarms = Alarms(len(specs))
        self._models = [NamedModel(spec, schema) for spec in specs]
        self.preprocessor = Preprocessor()
        self.baselines = Baselines()
        self._schema, self._columns = schema, 0  # that have been opened
        self._list_predictors()
        self.follow_schema()

    def __iter__(self) -> Iterator[NamedModel]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    @property
    def published(self) -> NamedModel:
        return self._models[0]

    def most_bytes(self, more: list[Column], classes: int) -> int:
        """With more columns. This leaves out the past events that forecasters keep."""
        columns, vocabulary = self._schema.columns + more, self._schema.vocabulary
        categories = len(vocabulary.held) + sum(column.is_category for column in more)
        return (
            RECENT_BYTES * classes * (len(self.forecasters) + bool(self.incumbent))
            + categories * vocabulary.bytes_per_column
            + self.preprocessor.most_bytes(len(columns), classes)
            + self.alarms.most_bytes(len(columns), categories, classes)
            + sum(model.most_bytes(columns, classes) for model in self)
        )

    def history_bytes(self, horizon: int, classes: int) -> int:
        return sum(one.history_bytes(horizon, classes) for one in self.forecasters.values())

    def set_horizon(self, horizon: int) -> None:
        for forecaster in self.forecasters.values():
            forecaster.set_horizon(horizon)

    def follow_schema(self) -> None:
        """Call this when columns have been opened."""
        start, self._columns = self._columns, len(self._schema.columns)
        if start < self._columns:
            columns = self._schema.for_models(start)
            self.preprocessor.open_columns(columns)
            self.alarms.open_columns(columns)
            for forecaster in self.forecasters.values():
                forecaster.open_columns(columns)

    def forget_category(self, column: int, slot: int) -> None:
        """Call this when a slot changes hands."""
        for part in (self.alarms.monitor, *(model.learner for model in self)):
            part.forget_category(column, slot)

    def measure_reliance(self) -> None:
        """That of the published model, if it can tell."""
        if forecaster := self.published.forecaster:
            self.alarms.set_reliance(forecaster.reliance())
        else:
            self.alarms.monitor.reliance.fill(0)

    def clear_recent_scores(self) -> None:
        """At a warm start, so that the gauges show only live results. No prediction changes."""
        self.scores.clear_recent()
        self.estimates = Estimates.empty(len(self.records))
        for record in self.records.values():
            record.clear_recent()

    def make_shareable(self, private: list[int]) -> None:
        """Do as `Forecaster.make_shareable`, and forget the scores and the usual values."""
        for model in self:
            model.learner.make_shareable(private)
            model.record.calibration = Calibration.untrained()
        self.preprocessor.blur(private)
        self.scores = Scores.empty(len(self.predictors))
        self.alarms.forget_values(private)
        self.measure_reliance()

    def add_incumbent(self) -> None:
        self.incumbent = TrackRecord()
        self._move_scores()

    def rearrange(self, specs: list[ModelSpec]) -> None:
        """Reorder, add and drop models."""
        known = {model.name: model for model in self}
        self._models = [known.get(spec.name) or NamedModel(spec, self._schema) for spec in specs]
        for model in self:
            if model.name not in known and model.forecaster and self._columns:
                model.forecaster.open_columns(self._schema.for_models())
        self._move_scores()

    def learn(
        self, work: Workspace, request: Request, entities: EntityHistories, texts: Pinned[Texts]
    ) -> None:
        """Each model predicts each row, and then learns it.

        The first forecaster that can see them keeps the entities' scores, for the others too.
        """
        batch, scores = work.for_models(), work.by_classes
        # These come first, since the preprocessor may withhold labels.
        for row, model in enumerate(self._models):
            if not model.forecaster:
                plain = Batch(batch.low, batch.high, batch.labels, batch.classes, batch.replaced)
                own_scores = model.decide(work, row, plain, request)
                if model is self.published:
                    for ours, theirs in zip(scores, own_scores, strict=True):
                        ours[:] = theirs
                    scores = ClassScores.blank(len(batch.labels))
        self.preprocessor.process_into(batch, scores)
        earlier = entities.scores
        for row, model in enumerate(self._models):
            if model.forecaster:
                view = self.preprocessor.view(batch, model.settings)
                own = earlier if model.settings.derived_features else NO_SCORES
                answers = work.forecasts[row], work.decisions[row]
                model.forecaster.forecast(view, request, *answers, own, texts)
                if own is not NO_SCORES:
                    kept, earlier = view.middle.take(entities.score_columns, axis=1), NO_SCORES
                    work.sheet.derived[:, entities.score_positions] = kept

    def assess(self, work: Workspace, stream: Pinned[Any], learns: bool) -> BatchResult:
        """Score the rows that the models have had, and raise any alarms."""
        self.baselines.process(work.sheet.labels, work.sheet.replaced, work.classes, work.baselines)
        if self.incumbent:  # a model that answers before any label must not seem to beat them
            np.copyto(work.baselines, work.guesses[0], where=work.baselines == NONE)
        exchange(stream, work.pinned, work.by_classes.score)
        if self.incumbent:
            row = len(self)
            complete_answers(work.incumbent, work.classes, work.guesses[row], work.confidences[row])
        self._score(work, learns)
        drifts, breakages = self.alarms.process(work)
        first = work.decisions[0], work.forecasts[0].ranks, work.forecasts[0].reasons
        predictions, outliers = publish(work.pinned, *first, work.outliers.score, work.published)
        if add_estimates(self.estimates, work.guesses, work.confidences, work.sheet.is_uncounted):
            unanswered = ((work.guesses == NONE) & ~work.sheet.is_uncounted).sum(axis=1).tolist()
            self.unanswered.update(dict(zip(self.predictors, unanswered, strict=True)))
        self.outliers += outliers
        for drift in drifts:
            if drift.model == NONE:
                self.input_drifts += 1
            else:
                list(self.records.values())[drift.model].drifts += 1
        return BatchResult(work, self._ranked, predictions, outliers, drifts, breakages)

    def state(self) -> Arrays:
        arrays = flatten("scores", self.scores.with_room()) | flatten("estimates", self.estimates)
        for name, part in self._stored_parts().items():
            arrays |= nest(name, part.state())
        return arrays

    def restore(self, stored: StoredState) -> None:
        """Call this on a new set, once it has its incumbent."""
        labels = range(NONE, max(stored.classes, 1))
        *_, classes = stored.shape("scores.by_class")
        like = self.scores.with_room().with_classes(min(classes, stored.classes))
        self.scores = stored.load("scores", like, recent=labels)
        self.estimates = stored.load("estimates", self.estimates)
        for name, part in self._stored_parts().items():
            part.restore(stored.nested(name))

    def _score(self, work: Workspace, learns: bool) -> None:
        """It calibrates the confidences of those that are no forecasters, in place."""
        labels, replaced = work.sheet.labels, work.sheet.replaced
        for row, (name, record) in enumerate(self.records.items()):
            if name in self._ranked:
                record.count(work.ranks[row], labels, replaced, work.class_numbers)
            if name not in self.forecasters:
                scored = self.scores.totals[row, 0] + INCUMBENT_LABELS * (record is self.incumbent)
                guessed = work.confidences[row], work.guesses[row], labels, replaced
                calibrate(record.calibration, *guessed, scored, learns)
        self.scores = self.scores.with_room(len(labels)).with_classes(work.classes)
        if add_scores(self.scores, work.guesses, labels, replaced):
            retracted = ((work.guesses == replaced) & (replaced != NONE)).sum(axis=1).tolist()
            self.retracted.update(dict(zip(self.predictors, retracted, strict=True)))

    def _list_predictors(self) -> None:
        self.forecasters = {model.name: model.forecaster for model in self if model.forecaster}
        self.forecaster_rows = tuple(row for row, model in enumerate(self) if model.forecaster)
        self.records = {model.name: model.record for model in self}  # of all but the baselines
        self._ranked = dict(zip(self.forecasters, self.forecaster_rows, strict=True))
        if self.incumbent:
            self.records[INCUMBENT], self._ranked[INCUMBENT] = self.incumbent, len(self)
        self.predictors = [*self.records, *BASELINES]

    def _move_scores(self) -> None:
        """After a change of the predictors."""
        before = self.predictors
        self._list_predictors()
        sources = positions_in(before, self.predictors)
        of_models = sources[: -len(BASELINES)]
        self.scores = Scores(*(rearranged(array, sources) for array in self.scores))
        self.estimates = Estimates(*(rearranged(array, of_models) for array in self.estimates))
        self.alarms.monitor.rearrange(of_models)

    def _stored_parts(self) -> dict[str, Stored]:
        parts: dict[str, Stored] = {
            "preprocessor": self.preprocessor,
            "baselines": self.baselines,
            "alarms": self.alarms,
            **{f"model{position}": model for position, model in enumerate(self)},
        }
        return parts | {"incumbent": self.incumbent} if self.incumbent else parts
