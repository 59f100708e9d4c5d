"""One of a stream's models."""

from typing import cast

from granulo.models.catalogue import KINDS
from granulo.models.model import Forecaster, create_learner
from granulo.models.preprocessing import ScaledBatch
from granulo.models.state import Arrays, StoredState
from granulo.pipeline.scoring.track_record import TrackRecord
from granulo.pipeline.settings import ModelSpec


class NamedModel:
    def __init__(self, spec: ModelSpec) -> None:
        self.name, self.kind = spec.name, spec.kind
        self.settings = KINDS[spec.kind].settings.model_validate(spec.settings)
        self.learner = create_learner(spec.kind, self.settings)
        self.forecaster = cast(Forecaster, self.learner) if KINDS[spec.kind].forecasts else None
        self.record = TrackRecord()

    def view(self, scaled: ScaledBatch, sent: ScaledBatch) -> ScaledBatch:
        """The batch as its settings want it. `sent` has no derived columns."""
        return (scaled if self.settings.derived_features else sent).with_span(self.settings.span)

    def state(self) -> Arrays:
        return self.learner.state() | self.record.state()

    def restore(self, stored: StoredState) -> None:
        self.learner.restore(stored)
        self.record.restore(stored)
