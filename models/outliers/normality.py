"""Whether a stream's classes are near enough to Gaussian for their tails to be taken on trust.

Ranks flag a fixed share at the most. Where the shape is known, any share can be told from the rest.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Flags, Floats
from granulo.models.outliers.classes import GAUSSIAN_TAIL, Profiles, UsualDistance
from granulo.models.runtime.kernel import inlined
from granulo.models.state import padded

MEMORY = 1000  # events that are looked at
YOUNG_PROFILE = 100  # events, until its deviations are near enough
NEAR = 0.5  # deviations
MOST_NEAR_SHARE = 0.46  # a Gaussian has 38%, and heavy tails more, as they widen the deviation
MOST_LEAN = 0.04  # of the share above the mean, from a half
NOISE = 1.5  # three standard errors of a share, times the root of its count
MOST_SPREAD = 0.9  # of the distance, in deviations: 0.71 for independent Gaussian columns
SETTLED_SPREAD = 2500  # events, until it has forgotten the first, wild distances


class ClassScores(NamedTuple):
    """Outlier scores by the distance from the nearest class. The flags are only for far events."""

    score: Floats
    is_gaussian: Flags  # nothing has shown that the classes are not
    is_tested: Flags  # and enough events have been learned to show it

    @classmethod
    def blank(cls, events: int) -> "ClassScores":
        return cls(np.zeros(events), np.zeros(events, np.bool_), np.zeros(events, np.bool_))


class Shapes(NamedTuple):
    """Of each column's gaps from the mean of the event's class, or of the nearest."""

    values: Floats
    near: Floats  # these two are shares
    above: Floats

    @classmethod
    def empty(cls) -> "Shapes":
        return cls(*np.empty((3, 0)))

    def with_columns(self, width: int) -> "Shapes":
        return Shapes(*(padded(array, width) for array in self))


@inlined
def observe_shapes(shapes: Shapes, profiles: Profiles, label: int, values: Floats) -> None:
    if profiles.events[label] < YOUNG_PROFILE:
        return
    for column in range(len(values)):
        gap = values[column] - profiles.mean[label, column]
        if abs(gap) > 0:  # so a constant column has no say
            shapes.values[column] = min(shapes.values[column] + 1, MEMORY)
            is_near = gap * gap < NEAR**2 * profiles.variance[label, column]
            shapes.near[column] += (is_near - shapes.near[column]) / shapes.values[column]
            shapes.above[column] += ((gap > 0) - shapes.above[column]) / shapes.values[column]


@inlined
def is_tested(shapes: Shapes) -> bool:
    for count in shapes.values:  # noqa: SIM110, as a kernel can't run a generator
        if count >= MEMORY / 2:
            return True
    return False


@inlined
def is_gaussian(shapes: Shapes, usual: UsualDistance) -> bool:
    """Until it is shown otherwise."""
    varying = 0
    for column, count in enumerate(shapes.values):
        noise, varying = NOISE / np.sqrt(count), varying + (count > 0)
        if (
            shapes.near[column] > MOST_NEAR_SHARE + noise
            or abs(shapes.above[column] - 0.5) > MOST_LEAN + noise
        ):
            return False
    spread = np.sqrt(usual.variance) * (np.sqrt(varying) + GAUSSIAN_TAIL)
    return bool(spread < MOST_SPREAD or usual.events < SETTLED_SPREAD)
