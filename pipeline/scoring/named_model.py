"""One of a stream's models."""

from typing import cast

from granulo.models.arrays import Ints
from granulo.models.catalogue import KINDS
from granulo.models.forecasts import Request
from granulo.models.model import Forecaster, create_learner
from granulo.models.preprocessing import ScaledBatch
from granulo.models.state import Arrays, StoredState
from granulo.pipeline.scoring.track_record import TrackRecord
from granulo.pipeline.scoring.workspace import Workspace
from granulo.pipeline.settings import ModelSpec


class NamedModel:
    def __init__(self, spec: ModelSpec) -> None:
        self.name, self.kind = spec.name, spec.kind
        self.settings = KINDS[spec.kind].settings.model_validate(spec.settings)
        self.learner = create_learner(spec.kind, self.settings)
        self.forecaster = cast(Forecaster, self.learner) if KINDS[spec.kind].forecasts else None
        self.record = TrackRecord()
        self._sees_batch_as_it_is = self.settings.derived_features and not self.settings.span

    def answer(
        self, work: Workspace, row: int, batch: ScaledBatch, derived: Ints, request: Request
    ) -> None:
        """Into that row of the workspace. It learns, too."""
        if not self._sees_batch_as_it_is:
            batch = batch if self.settings.derived_features else batch.without(derived)
            batch = batch.with_span(self.settings.span)
        if self.forecaster:
            self.forecaster.forecast(batch, request, work.forecasts[row], work.decisions[row])
        else:
            decisions = self.learner.process(batch)
            decisions.withhold(work.values.is_empty | request.abstains)
            for own, theirs in zip(work.decisions[row], decisions, strict=True):
                own[:] = theirs

    def state(self) -> Arrays:
        return self.learner.state() | self.record.state()

    def restore(self, stored: StoredState) -> None:
        self.learner.restore(stored)
        self.record.restore(stored)
