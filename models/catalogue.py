"""The models by name. Commands that run none read this too, and are spared importing numba."""

from typing import NamedTuple

from models.ecfmm.settings import EcfmmSettings
from models.egnn.settings import EgnnSettings
from models.ensemble.settings import EnsembleSettings
from models.minmax.settings import CfmmSettings, EfmmSettings, FmmSettings, KnefmmSettings
from models.settings import LearnerSettings


class Kind(NamedTuple):
    settings: type[LearnerSettings]
    learner: str  # where its class is


KINDS = {
    "ensemble": Kind(EnsembleSettings, "models.ensemble.learner:Ensemble"),
    "egnn": Kind(EgnnSettings, "models.egnn.learner:Egnn"),
    "fmm": Kind(FmmSettings, "models.minmax.learner:MinMax"),
    "efmm": Kind(EfmmSettings, "models.minmax.learner:MinMax"),
    "knefmm": Kind(KnefmmSettings, "models.minmax.learner:MinMax"),
    "cfmm": Kind(CfmmSettings, "models.minmax.learner:MinMax"),
    "ecfmm": Kind(EcfmmSettings, "models.ecfmm.learner:Ecfmm"),
}
DEFAULT_MODEL = "ensemble"
