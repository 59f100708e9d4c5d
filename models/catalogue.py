"""The models by name."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from models.ecfmm.learner import Ecfmm
from models.ecfmm.settings import EcfmmSettings
from models.egnn.learner import Egnn
from models.egnn.settings import EgnnSettings
from models.ensemble.learner import Ensemble
from models.ensemble.settings import EnsembleSettings
from models.minmax.learner import MinMax
from models.minmax.settings import CfmmSettings, EfmmSettings, FmmSettings, KnefmmSettings
from models.model import Learner, Model
from models.settings import LearnerSettings


class Kind(NamedTuple):
    settings: type[LearnerSettings]
    learner: Callable[[Any], Learner]


KINDS = {
    "ensemble": Kind(EnsembleSettings, Ensemble),
    "egnn": Kind(EgnnSettings, Egnn),
    "fmm": Kind(FmmSettings, MinMax),
    "efmm": Kind(EfmmSettings, MinMax),
    "knefmm": Kind(KnefmmSettings, MinMax),
    "cfmm": Kind(CfmmSettings, MinMax),
    "ecfmm": Kind(EcfmmSettings, Ecfmm),
}
DEFAULT_MODEL = "ensemble"


def create_model(kind: str, settings: Mapping[str, Any] | None = None) -> Model:
    """A new model, with the given settings in place of its defaults."""
    validated = KINDS[kind].settings.model_validate(settings or {})
    return Model(validated, KINDS[kind].learner(validated))
