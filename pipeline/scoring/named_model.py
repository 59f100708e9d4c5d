"""One of a stream's models."""

from typing import cast

from granulo.models.arrays import Batch
from granulo.models.catalogue import KINDS
from granulo.models.forecasts import Request
from granulo.models.model import Forecaster, create_learner
from granulo.models.outliers.normality import ClassScores
from granulo.models.state import Arrays, StoredState
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.scoring.one_hot import OneHot
from granulo.pipeline.scoring.track_record import TrackRecord
from granulo.pipeline.scoring.workspace import Workspace
from granulo.pipeline.settings import ModelSpec


class NamedModel:
    """It holds a learner and its track record. Only a forecaster reads categories as they are."""

    def __init__(self, spec: ModelSpec, schema: Schema) -> None:
        self.name, self.kind = spec.name, spec.kind
        self.settings = KINDS[spec.kind].settings.model_validate(spec.settings)
        learner = create_learner(spec.kind, self.settings)
        self.forecaster = cast(Forecaster, learner) if KINDS[spec.kind].forecasts else None
        self.learner = self.forecaster or OneHot(learner, self.settings, schema)
        self.record = TrackRecord()

    def decide(self, work: Workspace, row: int, batch: Batch, request: Request) -> ClassScores:
        """Answer into that row of the workspace, and learn. This is not for a forecaster."""
        learner = cast(OneHot, self.learner)
        decisions, scores = learner.process(batch, work.sheet.now, request.is_preview)
        decisions.withhold(work.sheet.is_empty | work.sheet.abstains)
        for own, theirs in zip(work.decisions[row], decisions, strict=True):
            own[:] = theirs
        return scores

    def most_bytes(self, columns: list[Column], classes: int) -> int:
        if isinstance(self.learner, OneHot):
            return self.learner.most_bytes(columns, classes)
        return self.learner.most_bytes(len(columns), classes)

    def state(self) -> Arrays:
        return self.learner.state() | self.record.state()

    def restore(self, stored: StoredState) -> None:
        self.learner.restore(stored)
        self.record.restore(stored)
