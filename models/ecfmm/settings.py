"""E-CFMM's settings. Its members take those of CFMM, each with a box size of its own."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from granulo.models.minmax.settings import CentroidSettings
from granulo.models.settings import SENT_FEATURES_ONLY, Count

BOX_SIZES = (0.1, 0.3, 0.5, 0.7, 0.9)
MEMBERS = len(BOX_SIZES)

Events = Annotated[int, Field(ge=10, le=10**9)]


class EcfmmSettings(CentroidSettings):
    """Only labelled events are counted."""

    PAPER: ClassVar[dict[str, Any]] = SENT_FEATURES_ONLY | {
        "budget": 10_000,
        "window": 1000,
        "refit_every": 500,
        "trees": 100,
        "keep_learning": False,
    }

    budget: Annotated[int, Field(ge=MEMBERS, le=100_000)] = 640  # shared evenly by the members
    window: Annotated[int, Field(ge=10, le=100_000)] = 500  # the latest events, which a fit uses
    first_fit: Events = 200
    refit_every: Events = 250
    # A fit takes time in proportion to columns × events², and the window is shortened to keep
    # that within this many millions. 0 is no limit.
    fit_work: Count = 100
    trees: Annotated[int, Field(ge=1, le=1000)] = 30
    keep_learning: bool = True  # the members go on learning between fits
    seed: Count = 0
