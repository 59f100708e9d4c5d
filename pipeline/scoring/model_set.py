"""A stream's models and baselines, which all answer the same events and are all scored."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Batch, Columns, Flags, Floats, Ints
from granulo.models.baselines import Baselines
from granulo.models.calibration import Calibration, calibrate
from granulo.models.drift.monitor import Drift, DriftMonitor
from granulo.models.model import Model, create_model
from granulo.models.state import Arrays, flatten, nest, nested, rearranged, unflatten
from granulo.pipeline.labels.answers import Joins
from granulo.pipeline.scoring.scores import Score, Scores, judge
from granulo.pipeline.settings import BASELINES, ModelSpec


@dataclass
class Member:
    name: str
    kind: str
    model: Model
    outliers: int = 0
    drifts: int = 0
    calibration: Calibration = field(default_factory=Calibration.untrained)

    @classmethod
    def of(cls, spec: ModelSpec) -> "Member":
        return cls(spec.name, spec.kind, create_model(spec.kind, spec.settings))


class BatchResult(NamedTuple):
    """The first five are the published model's."""

    label: Ints
    granule: Ints
    confidence: Floats
    outlier: Flags
    outlier_score: Floats
    guesses: Ints  # a row for each model and then each baseline, as they were scored
    drifts: list[Drift]


class ModelSet:
    def __init__(self, specs: list[ModelSpec]) -> None:
        """The first model is the one that is published."""
        self.members = [Member.of(spec) for spec in specs]
        self.input_drifts = 0
        self._baselines = Baselines()
        self._scores = Scores.empty(len(specs) + len(BASELINES))
        self._monitor = DriftMonitor(len(specs))

    def totals(self) -> list[list[int]]:
        """For each predictor, how many predictions were scored and how many were right."""
        return self._scores.totals.tolist()  # type: ignore[no-any-return]

    @property
    def predictors(self) -> list[str]:
        return [*(member.name for member in self.members), *BASELINES]

    def scores(self) -> dict[str, Score]:
        return {name: self._scores.of(row) for row, name in enumerate(self.predictors)}

    def most_bytes(self, columns: int, classes: int) -> int:
        models = sum(member.model.most_bytes(columns, classes) for member in self.members)
        return models + self._monitor.most_bytes(columns, classes)

    def open_columns(self, columns: Columns) -> None:
        self._monitor.open_columns(columns)
        for member in self.members:
            member.model.open_columns(columns)

    def line_up(self, specs: list[ModelSpec], columns: Columns) -> list[int | None]:
        """Reorder, add and drop models. Returns where each predictor was before, if anywhere."""
        rows = {name: row for row, name in enumerate(self.predictors)}
        known = {member.name: member for member in self.members}
        self.members = [known.get(spec.name) or Member.of(spec) for spec in specs]
        for member in self.members:
            if member.name not in known and len(columns.indices):
                member.model.open_columns(columns)
        sources = [rows.get(name) for name in self.predictors]
        self._scores = Scores(*(rearranged(array, sources) for array in self._scores))
        self._monitor.rearrange(sources[: len(specs)])
        return sources

    def process(self, batch: Batch, joins: Joins) -> BatchResult:
        """Predict, score and learn."""
        members, labels = self.members, batch.labels
        answers = [member.model.process(batch) for member in members]
        baselines = self._baselines.process(labels, batch.classes)
        guesses = np.array([*(answer.label for answer in answers), *baselines])
        confidences = np.array([answer.probability for answer in answers])  # once calibrated
        is_repeat = joins.recall(guesses, confidences)

        outliers = [answer.outlier & ~is_repeat for answer in answers]  # a repeat was flagged then
        for row, member in enumerate(members):
            scored = self._scores.totals[row, 0]
            calibrate(member.calibration, confidences[row], guesses[row], labels, scored)
            member.outliers += int(np.count_nonzero(outliers[row]))
        self._scores = self._scores.with_classes(batch.classes)
        judge(self._scores, guesses, labels)

        drifts = self._monitor.process(batch, guesses, is_repeat)
        for drift in drifts:
            if drift.model == NONE:
                self.input_drifts += 1
            else:
                members[drift.model].drifts += 1
        label, granule, _, outlier_score = answers[0]
        return BatchResult(
            label, granule, confidences[0], outliers[0], outlier_score, guesses, drifts
        )

    def document(self) -> dict[str, Any]:
        models = [
            {"name": m.name, "kind": m.kind, "settings": m.model.settings.model_dump()}
            | {"outliers": m.outliers, "drifts": m.drifts}
            for m in self.members
        ]
        return {"models": models, "input_drifts": self.input_drifts}

    def state(self) -> Arrays:
        arrays = flatten("scores", self._scores) | nest("baselines", self._baselines.state())
        for position, member in enumerate(self.members):
            own = member.model.state() | flatten("calibration", member.calibration)
            arrays |= nest(f"model{position}", own)
        return arrays | nest("drift", self._monitor.state())

    @classmethod
    def restored(cls, document: dict[str, Any], arrays: Arrays) -> "ModelSet":
        stored = document["models"]
        restored = cls([ModelSpec(m["name"], m["kind"], m["settings"]) for m in stored])
        restored.input_drifts = document["input_drifts"]
        restored._scores = unflatten("scores", restored._scores, arrays)
        restored._baselines.restore(nested("baselines", arrays))
        restored._monitor.restore(nested("drift", arrays))
        for position, (member, counts) in enumerate(zip(restored.members, stored, strict=True)):
            own = nested(f"model{position}", arrays)
            member.model.restore(own)
            member.calibration = unflatten("calibration", member.calibration, own)
            member.outliers, member.drifts = counts["outliers"], counts["drifts"]
        return restored
