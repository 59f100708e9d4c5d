"""The min-max networks' settings, each beside the paper's symbol. Sizes are in spans."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar

from pydantic import Field

from granulo.models.settings import (
    SENT_FEATURES_ONLY,
    Budget,
    Choice,
    LearnerSettings,
    Positive,
    Share,
)

Candidates = Annotated[int, Field(ge=1, le=100)]

PAPER_BOXES = SENT_FEATURES_ONLY | {"budget": 10_000, "box_size": 0.1}


class Overlap(Choice):
    """When two boxes of different classes count as overlapping."""

    FOUR_CASES = 0  # FMM's: not if any column has a shared end point or a side of no width
    NINE_CASES = 1  # EFMM's: not if any column has a side of no width on the other's end
    FLAT_SIDES = 2  # even then, so that a constant or binary column hides no overlap


@dataclass
class Method:
    """It describes any of the four networks, so that their kernels are compiled once."""

    budget: int
    box_size: float
    slope: float
    limits_each_side: bool = True
    has_centroids: bool = False
    candidates: int = 1
    overlap: Overlap = Overlap.FLAT_SIDES
    gap: float = 0.0
    least_kept: float = 0.0
    centroid_cut: bool = False
    absorb: bool = False


class BoxSettings(LearnerSettings):
    TRAITS: ClassVar[dict[str, Any]] = {}  # what makes it this network, and so is no setting

    budget: Budget = 256  # past it, the longest idle box is dropped
    slope: Positive = 1.0  # γ

    def method(self, **changes: Any) -> Method:
        given = vars(self) | self.TRAITS | changes
        return Method(**{f.name: given[f.name] for f in fields(Method) if f.name in given})


class FmmSettings(BoxSettings):
    PAPER: ClassVar[dict[str, Any]] = PAPER_BOXES | {"overlap": "four_cases"}
    TRAITS: ClassVar[dict[str, Any]] = {"limits_each_side": False}

    box_size: Share = 0.025  # θ, for the mean side
    overlap: Overlap = Overlap.FLAT_SIDES


class EfmmSettings(BoxSettings):
    PAPER: ClassVar[dict[str, Any]] = PAPER_BOXES | {"overlap": "nine_cases"}

    box_size: Share = 0.1  # θ, for every side
    overlap: Overlap = Overlap.FLAT_SIDES


class KnefmmSettings(EfmmSettings):
    candidates: Candidates = 2  # K


class CentroidSettings(BoxSettings):
    TRAITS: ClassVar[dict[str, Any]] = {"has_centroids": True}

    candidates: Candidates = 2  # K
    gap: Share = 0.01  # left between two boxes by a cut
    least_kept: Share = 1 / 3  # of a side; a cut that leaves less is refused
    centroid_cut: bool = True  # cut so as to spare centroids
    absorb: bool = True  # a box takes over those of its class that it encloses


class CfmmSettings(CentroidSettings):
    PAPER: ClassVar[dict[str, Any]] = PAPER_BOXES

    box_size: Share = 0.1  # θ, for every side
