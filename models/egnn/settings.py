"""eGNN's settings, each beside the paper's symbol. Widths and distances are in spans."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from granulo.models.settings import (
    SENT_FEATURES_ONLY,
    Budget,
    Choice,
    Count,
    LearnerSettings,
    Positive,
    Share,
)

Distance = Annotated[float, Field(ge=0, le=1e6)]


class Norms(Choice):
    """A T-norm and its dual S-norm."""

    MIN_MAX = 0
    PRODUCT = 1
    LUKASIEWICZ = 2


class PreLabel(Choice):
    """Which unlabelled events take the class of the nearest granule (§4.4)."""

    NEVER = 0
    UNCONTESTED = 1  # those that only granules of that class cover
    ALWAYS = 2


class EgnnSettings(LearnerSettings):
    PAPER: ClassVar[dict[str, Any]] = SENT_FEATURES_ONLY | {
        "budget": 1024,
        "least_width": 1e-6,
        "most_width": 1e6,
        "expected_creations": 2,
        "neutral_growth": 0.1,
        "idle_steps": 2,
        "outlier_distance": 5.0,
        "pre_label": "always",
    }

    budget: Budget = 128  # past it, the weakest granule is dropped
    width: Positive = 0.25  # ρ at the start
    least_width: Positive = 0.05
    most_width: Positive = 0.25
    period: Annotated[int, Field(ge=1, le=10**9)] = 100  # H
    expected_creations: Count = 20  # η, in each period
    weight_decay: Annotated[float, Field(gt=0, le=1)] = 0.9  # β
    neutral_growth: Share = 0.0  # χ
    vitality_rate: Share = 0.9  # ζ
    prune_level: Annotated[float, Field(ge=0, lt=1)] = 0.2  # ϑ
    idle_steps: Count = 50  # between two decays of δ; 0 turns ageing off
    merge_distance: Distance = 0.1
    outlier_distance: Distance = 0.0  # 0 keeps isolated granules
    granule_cap: Count = 0  # past it, granules merge; 0 is no cap
    class_cap: Count = 0  # past it, classes merge; 0 is no cap
    norms: Norms = Norms.MIN_MAX
    pre_label: PreLabel = PreLabel.UNCONTESTED
    predict_with_neutral: bool = False  # o(e) in place of o(0), as in Leite's own scripts

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.expected_creations >= self.period:
            raise ValueError("expected_creations must be below period")
        if not self.least_width <= self.width <= self.most_width:
            raise ValueError("width must lie between least_width and most_width")
        return self
