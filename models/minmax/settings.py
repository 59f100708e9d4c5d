"""The min-max networks' settings. Sizes are in spans."""

from typing import Any, ClassVar

from models.settings import Budget, LearnerSettings, Positive, Share


class FmmSettings(LearnerSettings):
    PAPER: ClassVar[dict[str, Any]] = {"budget": 10_000, "box_size": 0.1}

    budget: Budget = 256  # past it, the longest idle box is dropped
    box_size: Share = 0.05  # θ
    slope: Positive = 1.0  # γ
