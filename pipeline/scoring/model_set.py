"""A stream's models and baselines, which all answer the same events and are all scored."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Batch, Columns, Decisions, Flags, Floats, Ints
from granulo.models.baselines import Baselines
from granulo.models.calibration import Calibration, calibrate
from granulo.models.catalogue import KINDS
from granulo.models.drift.monitor import Drift, DriftMonitor
from granulo.models.model import Learner, create_learner
from granulo.models.outliers import FLAG_SCORE
from granulo.models.preprocessing import Preprocessor
from granulo.models.state import Arrays, StoredState, flatten, nest, rearranged
from granulo.pipeline.labels.answers import LateRows
from granulo.pipeline.scoring.scores import Scores, add_scores
from granulo.pipeline.settings import BASELINES, ModelSpec


class NamedModel:
    def __init__(self, spec: ModelSpec) -> None:
        self.name, self.kind = spec.name, spec.kind
        self.settings = KINDS[spec.kind].settings.model_validate(spec.settings)
        self.learner = create_learner(spec.kind, self.settings)
        self.calibration = Calibration.untrained()
        self.drifts = 0  # since it was made or loaded


class BatchResult(NamedTuple):
    published: Decisions
    confidence: Floats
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

    def most_bytes(self, columns: int, classes: int) -> int:
        return sum(part.most_bytes(columns, classes) for part in self._parts_with_columns())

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

    def process(self, batch: Batch, late: LateRows) -> BatchResult:
        """Predict, score and learn."""
        models, labels = self._models, batch.labels
        scaled, outlier_score = self._preprocessor.process(batch)
        answers = [m.learner.process(scaled.with_span(m.settings.span)) for m in models]
        guesses = np.empty((len(models) + len(BASELINES), len(labels)), np.int64)
        confidences = np.empty((len(models), len(labels)))  # once they are calibrated
        for row, answer in enumerate(answers):
            guesses[row], confidences[row] = answer.label, answer.probability
        self._baselines.process(labels, batch.classes, guesses[len(models) :])
        is_repeat = late.recall(labels, guesses, confidences)

        for row, model in enumerate(models):
            scored = self.scores.totals[row, 0]
            calibrate(model.calibration, confidences[row], guesses[row], labels, scored)
        add_scores(self.scores, guesses, labels)
        outlier = outlier_score > FLAG_SCORE
        if late.labelled:
            outlier[is_repeat] = False  # it was flagged when it came
        self.outliers += int(np.count_nonzero(outlier))
        drifts = self._monitor.process(batch, guesses, is_repeat)
        for drift in drifts:
            if drift.model == NONE:
                self.input_drifts += 1
            else:
                models[drift.model].drifts += 1
        return BatchResult(
            answers[0], confidences[0], outlier, outlier_score, guesses, is_repeat, drifts
        )

    def state(self) -> Arrays:
        arrays = flatten("scores", self.scores)
        for name, part in self._shared_parts().items():
            arrays |= nest(name, part.state())
        for position, model in enumerate(self):
            own = model.learner.state() | flatten("calibration", model.calibration)
            arrays |= nest(f"model{position}", own)
        return arrays

    def restore(self, stored: StoredState) -> None:
        """Call this on a new set, once its columns are open."""
        self.scores = stored.load("scores", self.scores, recent=range(NONE, max(stored.classes, 1)))
        for name, part in self._shared_parts().items():
            part.restore(stored.nested(name))
        for position, model in enumerate(self):
            own = stored.nested(f"model{position}")
            model.learner.restore(own)
            model.calibration = own.load("calibration", model.calibration)

    def _parts_with_columns(self) -> list[Preprocessor | DriftMonitor | Learner]:
        return [self._preprocessor, self._monitor, *(model.learner for model in self)]

    def _shared_parts(self) -> dict[str, Preprocessor | Baselines | DriftMonitor]:
        return {
            "preprocessor": self._preprocessor,
            "baselines": self._baselines,
            "drift": self._monitor,
        }
