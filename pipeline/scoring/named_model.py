"""One of a stream's models, with what is kept about its probabilities."""

from typing import cast

import numpy as np

from granulo.models.arrays import Decisions
from granulo.models.calibration import Calibration
from granulo.models.catalogue import KINDS
from granulo.models.forecasts import Forecasts, Request
from granulo.models.model import Forecaster, create_learner
from granulo.models.preprocessing import ScaledBatch
from granulo.models.state import Arrays, StoredState, flatten
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts, count_forecasts
from granulo.pipeline.settings import ModelSpec

RECENT_BINS = 256
RECENT_BYTES = 16 * RECENT_BINS  # for each class
RECENT_MEMORY = 10_000.0  # labels


class NamedModel:
    def __init__(self, spec: ModelSpec) -> None:
        self.name, self.kind = spec.name, spec.kind
        self.settings = KINDS[spec.kind].settings.model_validate(spec.settings)
        self.learner = create_learner(spec.kind, self.settings)
        self.forecaster = cast(Forecaster, self.learner) if KINDS[spec.kind].forecasts else None
        self.recent = ProbabilityCounts.empty(RECENT_BINS)  # of a forecaster
        self.calibration = Calibration.untrained()  # of any other learner
        self.drifts = 0  # since it was made or loaded

    def forecast(self, batch: ScaledBatch, request: Request, forecasts: Forecasts) -> Decisions:
        assert self.forecaster
        decisions = self.forecaster.forecast(
            batch.with_span(self.settings.span), request, forecasts
        )
        self.recent, places = self.recent.with_classes(batch.classes), np.arange(batch.classes)
        count_forecasts(self.recent, forecasts.ranks, batch.labels, places, RECENT_MEMORY)
        return decisions

    def state(self) -> Arrays:
        if self.forecaster:
            return self.learner.state() | flatten("recent", self.recent)
        return self.learner.state() | flatten("calibration", self.calibration)

    def restore(self, stored: StoredState) -> None:
        self.learner.restore(stored)
        if self.forecaster:
            classes = stored.length("recent.events", most=stored.classes)
            self.recent = stored.load("recent", self.recent.with_classes(classes))
        else:
            self.calibration = stored.load("calibration", self.calibration)
