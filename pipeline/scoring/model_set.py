"""A stream's models and baselines, which all answer the same events and are all scored."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import (
    ABSENT,
    NONE,
    Batch,
    Columns,
    Decisions,
    Flags,
    Floats,
    Ints,
    Records,
)
from granulo.models.baselines import Baselines
from granulo.models.calibration import calibrate
from granulo.models.cells import are_empty
from granulo.models.drift.monitor import Rows
from granulo.models.forecasts import Forecasts, Request, no_ranks, ranks_for
from granulo.models.model import Forecaster, Learner
from granulo.models.outliers.normality import ClassScores
from granulo.models.preprocessing import Preprocessor, ScaledBatch
from granulo.models.state import (
    Arrays,
    Stored,
    StoredState,
    flatten,
    nest,
    padded,
    positions_in,
    rearranged,
)
from granulo.pipeline.labels.late_rows import Recall
from granulo.pipeline.scoring.alarms import Alarms, Findings
from granulo.pipeline.scoring.estimates import Estimates, add_estimates
from granulo.pipeline.scoring.incumbent import complete_answers
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.scoring.scores import Scores, add_scores
from granulo.pipeline.scoring.track_record import RECENT_BYTES, TrackRecord
from granulo.pipeline.settings import BASELINES, INCUMBENT, ModelSpec

INCUMBENT_LABELS = 10_000  # that it is taken to have learned from, so it may be sure from the start


class Learned(NamedTuple):
    """What the models said of a batch's rows, each before it learned that row."""

    sent: Floats  # the columns, with the derived ones missing
    by_classes: ClassScores
    answers: list[Decisions]
    forecasts: dict[str, Forecasts]


class Preview(NamedTuple):
    published: Decisions
    forecasts: Forecasts | None
    findings: Findings


class BatchResult(NamedTuple):
    published: Decisions
    forecasts: Forecasts | None  # of the published model
    ranks: dict[str, Records]  # of each predictor that gives probabilities
    guesses: Ints  # a row for each predictor, as they were scored
    confidences: Floats  # of those guesses, but for the baselines'
    is_repeat: Flags  # the row is an earlier event, now with its label
    replaced: Ints  # the label that the row's corrects, or NONE
    findings: Findings


class ModelSet:
    def __init__(self, specs: list[ModelSpec]) -> None:
        """The first model is the one that is published."""
        self.scores = Scores.empty(len(specs) + len(BASELINES))
        self.estimates = Estimates.empty(len(specs))
        self.incumbent: TrackRecord | None = None  # once an event has had its answer
        self.retracted: Counter[str] = Counter()  # right guesses that a correction made wrong
        self.outliers = self.input_drifts = 0  # since it was made or loaded
        self.alarms = Alarms(len(specs))
        self._models = list(map(NamedModel, specs))
        self.preprocessor = Preprocessor()
        self._baselines = Baselines()

    def __iter__(self) -> Iterator[NamedModel]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    @property
    def published(self) -> NamedModel:
        return self._models[0]

    @property
    def predictors(self) -> list[str]:
        return [*self.records, *BASELINES]

    @property
    def records(self) -> dict[str, TrackRecord]:
        """Of the predictors that are not baselines."""
        records = {model.name: model.record for model in self._models}
        return records | {INCUMBENT: self.incumbent} if self.incumbent else records

    @property
    def forecasters(self) -> dict[str, Forecaster]:
        return {model.name: model.forecaster for model in self._models if model.forecaster}

    def most_bytes(self, columns: int, classes: int) -> int:
        """Without the past events that forecasters keep."""
        recent = RECENT_BYTES * classes * (len(self.forecasters) + bool(self.incumbent))
        return recent + sum(
            part.most_bytes(columns, classes) for part in self._parts_with_columns()
        )

    def history_bytes(self, horizon: int, classes: int) -> int:
        return sum(one.history_bytes(horizon, classes) for one in self.forecasters.values())

    def set_horizon(self, horizon: int) -> None:
        for forecaster in self.forecasters.values():
            forecaster.set_horizon(horizon)

    def open_columns(self, columns: Columns) -> None:
        for part in self._parts_with_columns():
            part.open_columns(columns)

    def measure_reliance(self) -> None:
        """That of the published model, if it can tell."""
        if forecaster := self.published.forecaster:
            self.alarms.set_reliance(forecaster.reliance())
        else:
            self.alarms.monitor.reliance.fill(0)

    def add_incumbent(self) -> None:
        before, self.incumbent = self.predictors, TrackRecord()
        self._move_scores(before)

    def rearrange(self, specs: list[ModelSpec], columns: Columns) -> None:
        """Reorder, add and drop models."""
        before, known = self.predictors, {model.name: model for model in self}
        self._models = [known.get(spec.name) or NamedModel(spec) for spec in specs]
        for model in self:
            if model.name not in known and len(columns.indices):
                model.learner.open_columns(columns)
        self._move_scores(before)

    def learn(
        self, batch: Batch, cells: Floats, incumbent: Records, late: Recall, request: Request
    ) -> Learned:
        """Predict each row, and then learn it. `incumbent` has its answers, as in `Forecasts`."""
        scaled, sent, by_classes = self.preprocessor.process(batch)
        made = self._predict(scaled, sent, are_empty(cells), incumbent, late, request)
        if request.abstains:  # the classes can't be trusted either
            by_classes.score[:] = 0
        return Learned(sent.middle, by_classes, *made)

    def assess(
        self,
        batch: Batch,
        cells: Floats,
        incumbent: Records,
        late: Recall,
        learned: Learned,
        learns: bool,
    ) -> BatchResult:
        """Score the rows that the models have had, and raise any alarms."""
        sent, by_classes, answers, forecasts = learned
        guesses, confidences = self._guesses(batch, answers, late)
        ranks = {name: made.ranks for name, made in forecasts.items()}
        if self.incumbent:
            row, ranks[INCUMBENT] = len(self), incumbent
            late.exchange("incumbent", incumbent.view(np.uint8))
            guesses = np.insert(guesses, row, ABSENT, axis=0)
            confidences = padded(confidences, row + 1)
            complete_answers(incumbent, batch.classes, guesses[row], confidences[row])
        self._score(batch, guesses, confidences, ranks, forecasts.keys(), learns)
        published = Decisions(answers[0].label, answers[0].granule, confidences[0].copy())
        add_estimates(self.estimates, guesses, confidences, late.is_repeat)

        shape = len(cells), ranks_for(batch.classes)
        by_model = [ranks[name] if name in ranks else no_ranks(*shape) for name in self.records]
        stacked = np.stack(by_model) if len(by_model) > 1 else by_model[0][None]
        rows = Rows(sent, cells, batch.labels, late.is_repeat, guesses, stacked)
        findings = self.alarms.process(rows, batch.classes, by_classes)
        self._count(findings)
        made = forecasts.get(self.published.name)
        return BatchResult(
            published, made, ranks, guesses, confidences, late.is_repeat, batch.replaced, findings
        )

    def preview(self, batch: Batch, cells: Floats, incumbent: Records, request: Request) -> Preview:
        """What would be published for each of these events if it came next. Nothing changes.

        Their labels must be withheld.
        """
        scaled, sent, by_classes = self.preprocessor.process(batch)
        model, is_empty, made = self.published, are_empty(cells), None
        if model.forecaster:
            made = Forecasts.blank(batch.replaced, is_empty, incumbent, batch.classes)
            decisions = model.forecaster.forecast(model.view(scaled, sent), request, made)
        else:
            decisions = model.learner.process(model.view(scaled, sent))
            decisions.withhold(is_empty | request.abstains)
            guessed = decisions.probability, decisions.label, batch.labels, batch.replaced
            calibrate(model.record.calibration, *guessed, self.scores.totals[0, 0], False)
        if request.abstains:
            by_classes.score[:] = 0
        return Preview(decisions, made, self.alarms.preview(cells, by_classes))

    def state(self) -> Arrays:
        arrays = flatten("scores", self.scores) | flatten("estimates", self.estimates)
        for name, part in self._stored_parts().items():
            arrays |= nest(name, part.state())
        return arrays

    def restore(self, stored: StoredState) -> None:
        """Call this on a new set, once its columns are open and it has its incumbent."""
        self.scores = stored.load("scores", self.scores, recent=range(NONE, max(stored.classes, 1)))
        self.estimates = stored.load("estimates", self.estimates)
        for name, part in self._stored_parts().items():
            part.restore(stored.nested(name))

    def _predict(
        self,
        scaled: ScaledBatch,
        sent: ScaledBatch,
        is_empty: Flags,
        incumbent: Records,
        late: Recall,
        request: Request,
    ) -> tuple[list[Decisions], dict[str, Forecasts]]:
        """Each model learns, too."""
        answers, forecasts = [], dict[str, Forecasts]()
        for model in self._models:
            batch = model.view(scaled, sent)
            if model.forecaster:
                made = Forecasts.blank(late.origin, is_empty, incumbent, batch.classes)
                late.recall_ranks(made.ranks, len(forecasts))
                answers.append(model.forecaster.forecast(batch, request, made))
                late.keep_ranks(made.ranks, len(forecasts))
                forecasts[model.name] = made
            else:
                answers.append(model.learner.process(batch))
                answers[-1].withhold(is_empty | request.abstains)
        return answers, forecasts

    def _guesses(self, batch: Batch, answers: list[Decisions], late: Recall) -> tuple[Ints, Floats]:
        """With the baselines', and with their probabilities, as they were when each event came."""
        guesses = np.empty((len(answers) + len(BASELINES), len(batch.labels)), np.int64)
        probabilities = np.empty((len(answers), len(batch.labels)))
        for row, decisions in enumerate(answers):
            guesses[row], probabilities[row] = decisions.label, decisions.probability
        baselines = guesses[len(answers) :]
        self._baselines.process(batch.labels, batch.replaced, batch.classes, baselines)
        if self.incumbent:  # a model that answers before any label must not seem to beat them
            np.copyto(baselines, guesses[0], where=baselines == NONE)
        late.exchange("guesses", guesses.T)
        late.exchange("probabilities", probabilities.T)
        return guesses, probabilities

    def _score(
        self,
        batch: Batch,
        guesses: Ints,
        confidences: Floats,
        ranks: dict[str, Records],
        calibrated: Container[str],
        learns: bool,
    ) -> None:
        """It calibrates the other predictors' confidences, in place."""
        labels, replaced = batch.labels, batch.replaced
        for row, (name, record) in enumerate(self.records.items()):
            if name in ranks:
                record.count(ranks[name], labels, replaced, batch.classes)
            if name not in calibrated:
                scored = self.scores.totals[row, 0] + INCUMBENT_LABELS * (record is self.incumbent)
                guessed = confidences[row], guesses[row], labels, replaced
                calibrate(record.calibration, *guessed, scored, learns)
        add_scores(self.scores, guesses, labels, replaced)
        if replaced[replaced.argmax()] != NONE:
            retracted = ((guesses == replaced) & (replaced != NONE)).sum(axis=1).tolist()
            self.retracted.update(dict(zip(self.predictors, retracted, strict=True)))

    def _count(self, findings: Findings) -> None:
        self.outliers += int(np.count_nonzero(findings.outlier))
        for drift in findings.drifts:
            if drift.model == NONE:
                self.input_drifts += 1
            else:
                list(self.records.values())[drift.model].drifts += 1

    def _move_scores(self, before: list[str]) -> None:
        sources = positions_in(before, self.predictors)
        of_models = sources[: -len(BASELINES)]
        self.scores = Scores(*(rearranged(array, sources) for array in self.scores))
        self.estimates = Estimates(*(rearranged(array, of_models) for array in self.estimates))
        self.alarms.monitor.rearrange(of_models)

    def _parts_with_columns(self) -> list[Preprocessor | Alarms | Learner]:
        return [self.preprocessor, self.alarms, *(model.learner for model in self)]

    def _stored_parts(self) -> dict[str, Stored]:
        parts: dict[str, Stored] = {
            "preprocessor": self.preprocessor,
            "baselines": self._baselines,
            "alarms": self.alarms,
            **{f"model{position}": model for position, model in enumerate(self)},
        }
        return parts | {"incumbent": self.incumbent} if self.incumbent else parts
