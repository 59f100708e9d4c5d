"""A stream's models and baselines, which all answer the same events and are all scored."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Batch, Columns, Decisions, Flags, Floats, Ints
from granulo.models.baselines import Baselines
from granulo.models.calibration import calibrate
from granulo.models.drift.monitor import Drift, DriftMonitor
from granulo.models.forecasts import Forecasts, Request
from granulo.models.model import Forecaster, Learner
from granulo.models.outliers import FLAG_SCORE
from granulo.models.preprocessing import Preprocessor
from granulo.models.state import Arrays, StoredState, flatten, nest, rearranged
from granulo.pipeline.labels.late_rows import Recall
from granulo.pipeline.scoring.named_model import RECENT_BYTES, NamedModel
from granulo.pipeline.scoring.scores import Scores, add_scores
from granulo.pipeline.settings import BASELINES, ModelSpec


class BatchResult(NamedTuple):
    published: Decisions
    confidence: Floats
    forecasts: dict[str, Forecasts]  # of the models that make them
    outlier: Flags
    outlier_score: Floats
    guesses: Ints  # a row for each predictor, as they were scored
    is_repeat: Flags  # the row is an earlier event, now with its label
    drifts: list[Drift]


class ModelSet:
    def __init__(self, specs: list[ModelSpec]) -> None:
        """The first model is the one that is published."""
        self.scores = Scores.empty(len(specs) + len(BASELINES))
        self.outliers = self.input_drifts = 0  # since it was made or loaded
        self._models = list(map(NamedModel, specs))
        self._preprocessor = Preprocessor()
        self._baselines = Baselines()
        self._monitor = DriftMonitor(len(specs))

    def __iter__(self) -> Iterator[NamedModel]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    @property
    def published(self) -> NamedModel:
        return self._models[0]

    @property
    def predictors(self) -> list[str]:
        return [model.name for model in self._models] + list(BASELINES)

    @property
    def forecasters(self) -> dict[str, Forecaster]:
        return {model.name: model.forecaster for model in self._models if model.forecaster}

    def most_bytes(self, columns: int, classes: int) -> int:
        """Without the past events that forecasters keep."""
        recent = RECENT_BYTES * classes * len(self.forecasters)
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

    def rearrange(self, specs: list[ModelSpec], columns: Columns) -> list[int | None]:
        """Reorder, add and drop models. Returns where each predictor was before, if anywhere."""
        rows = {name: row for row, name in enumerate(self.predictors)}
        known = {model.name: model for model in self}
        self._models = [known.get(spec.name) or NamedModel(spec) for spec in specs]
        for model in self:
            if model.name not in known and len(columns.indices):
                model.learner.open_columns(columns)
        sources = [rows.get(name) for name in self.predictors]
        self.scores = Scores(*(rearranged(array, sources) for array in self.scores))
        self._monitor.rearrange(sources[: len(specs)])
        return sources

    def process(self, batch: Batch, late: Recall, request: Request) -> BatchResult:
        """Predict, score and learn."""
        models, labels, is_repeat = self._models, batch.labels, late.is_repeat
        scaled, sent, outlier_score = self._preprocessor.process(batch)
        guesses = np.empty((len(models) + len(BASELINES), len(labels)), np.int64)
        confidences = np.empty((len(models), len(labels)))  # once they are calibrated
        answers, forecasts = [], dict[str, Forecasts]()
        for row, model in enumerate(models):
            own = scaled if model.settings.derived_features else sent
            if model.forecaster:
                position = len(forecasts)
                made = forecasts[model.name] = Forecasts.blank(late.origin, batch.classes)
                late.recall_ranks(made.ranks, position)
                answers.append(model.forecast(own, request, made))
                late.keep_ranks(made.ranks, position)
            else:
                answers.append(model.learner.process(own.with_span(model.settings.span)))
            guesses[row], confidences[row] = answers[row].label, answers[row].probability
        self._baselines.process(labels, batch.classes, guesses[len(models) :])
        late.exchange("guesses", guesses.T)
        late.exchange("probabilities", confidences.T)

        for row, model in enumerate(models):
            if not model.forecaster:
                scored = self.scores.totals[row, 0]
                calibrate(model.calibration, confidences[row], guesses[row], labels, scored)
        add_scores(self.scores, guesses, labels)
        outlier = outlier_score > FLAG_SCORE
        outlier[is_repeat] = False  # it was flagged when it came
        self.outliers += int(np.count_nonzero(outlier))
        drifts = self._monitor.process(
            batch._replace(low=sent.low, high=sent.high), guesses, is_repeat
        )
        for drift in drifts:
            if drift.model == NONE:
                self.input_drifts += 1
            else:
                models[drift.model].drifts += 1
        return BatchResult(
            answers[0],
            confidences[0],
            forecasts,
            outlier,
            outlier_score,
            guesses,
            is_repeat,
            drifts,
        )

    def state(self) -> Arrays:
        arrays = flatten("scores", self.scores)
        for name, part in self._shared_parts().items():
            arrays |= nest(name, part.state())
        for position, model in enumerate(self):
            arrays |= nest(f"model{position}", model.state())
        return arrays

    def restore(self, stored: StoredState) -> None:
        """Call this on a new set, once its columns are open."""
        self.scores = stored.load("scores", self.scores, recent=range(NONE, max(stored.classes, 1)))
        for name, part in self._shared_parts().items():
            part.restore(stored.nested(name))
        for position, model in enumerate(self):
            model.restore(stored.nested(f"model{position}"))

    def _parts_with_columns(self) -> list[Preprocessor | DriftMonitor | Learner]:
        return [self._preprocessor, self._monitor, *(model.learner for model in self)]

    def _shared_parts(self) -> dict[str, Preprocessor | Baselines | DriftMonitor]:
        return {
            "preprocessor": self._preprocessor,
            "baselines": self._baselines,
            "drift": self._monitor,
        }
