"""The models by name. Commands that run none read this too, and are spared importing numba."""

from typing import NamedTuple

from granulo.models.ecfmm.settings import EcfmmSettings
from granulo.models.egnn.settings import EgnnSettings
from granulo.models.ensemble.settings import EnsembleSettings
from granulo.models.minmax.settings import CfmmSettings, EfmmSettings, FmmSettings, KnefmmSettings
from granulo.models.settings import LearnerSettings


class Kind(NamedTuple):
    settings: type[LearnerSettings]
    learner: str  # where its class is
    forecasts: bool = False  # that class is a `Forecaster`


KINDS = {
    "ensemble": Kind(EnsembleSettings, "granulo.models.ensemble.learner:Ensemble", forecasts=True),
    "egnn": Kind(EgnnSettings, "granulo.models.egnn.learner:Egnn"),
    "fmm": Kind(FmmSettings, "granulo.models.minmax.learner:MinMax"),
    "efmm": Kind(EfmmSettings, "granulo.models.minmax.learner:MinMax"),
    "knefmm": Kind(KnefmmSettings, "granulo.models.minmax.learner:MinMax"),
    "cfmm": Kind(CfmmSettings, "granulo.models.minmax.learner:MinMax"),
    "ecfmm": Kind(EcfmmSettings, "granulo.models.ecfmm.learner:Ecfmm"),
}
DEFAULT_MODEL = "ensemble"
