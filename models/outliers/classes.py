"""An event's distance from the nearest class, against the usual such distance.

Each class has a running mean and deviation per column. These are kept apart from the granules,
because a learner makes a granule of every labelled outlier, and would not flag the next one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import clip
from granulo.models.arrays import Columns, Floats, Ints
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.scale import Scale
from granulo.models.state import padded

WARM_UP = 20  # events learned before any is scored
GAUSSIAN_TAIL = 2.1  # a Gaussian point in n columns is within √n + this, 998 times in 1,000
THRESHOLD_DEVIATIONS = 3.0  # of the distance, above its mean
THRESHOLD_RATE = 0.002
PROFILE_RATE = 0.005
YOUNG_PROFILE = 10  # events, until its deviations are trusted to clip by
CLIP_DEVIATIONS = 4.0  # the most that one value counts for in a profile
MOVED_AFTER = 5  # far events in a row, which mean that the class itself has moved
BROKEN_CONSTANT = 6.0  # deviations that a change in a constant column counts as


class Profiles(NamedTuple):
    mean: Floats  # class by column; NaN until the class has had a value there
    variance: Floats
    events: Ints
    far_streak: Ints

    @classmethod
    def empty(cls) -> "Profiles":
        """One profile, for unlabelled events until the first class takes it over."""
        return cls(*np.empty((2, 1, 0)), *np.zeros((2, 1), np.int64))

    def with_classes(self, classes: int) -> "Profiles":
        if classes <= len(self.events):
            return self
        return Profiles(
            padded(self.mean, classes, fill=np.nan), *(padded(a, classes) for a in self[1:])
        )

    def with_columns(self, columns: Columns) -> "Profiles":
        width = int(columns.indices.max()) + 1
        mean, variance = padded(self.mean, width, axis=1), padded(self.variance, width, axis=1)
        known_zero = np.outer(self.events > 0, columns.indicator)
        mean[:, columns.indices] = np.where(known_zero, 0, np.nan)
        variance[:, columns.indices] = 0
        return self._replace(mean=mean, variance=variance)


@dataclass
class UsualDistance:
    events: int = 0
    mean: float = 0.5
    variance: float = 0.25


@kernel
def threshold(usual: UsualDistance) -> float:
    """1 for Gaussian classes, and higher for those with heavier tails."""
    return float(max(usual.mean + THRESHOLD_DEVIATIONS * np.sqrt(usual.variance), 1.0))


@kernel
def score(usual: UsualDistance, distance: float) -> float:
    """From 0 towards 1, and a half at the threshold."""
    if usual.events < WARM_UP or np.isnan(distance):
        return 0.0
    return distance / (distance + threshold(usual))


@inlined
def nearest_profile(
    profiles: Profiles, scale: Scale, values: Floats, terms: Floats
) -> tuple[int, float]:
    """The nearest class and its distance, which is NaN if no class can be compared.

    `terms` is working space, here and below, with a value per column.
    """
    nearest, least = 0, np.nan
    for label in range(len(profiles.events)):
        distance = _distance(profiles, scale, label, values, terms)
        if distance < least or (np.isnan(least) and not np.isnan(distance)):
            nearest, least = label, distance
    return nearest, least


@kernel
def learn_distance(usual: UsualDistance, distance: float) -> None:
    """Outliers count as if at the threshold: a few barely raise it, and a lasting change does."""
    if np.isnan(distance):
        return
    usual.events += 1
    rate = max(1 / (usual.events + 1), THRESHOLD_RATE)
    gap = min(distance, threshold(usual)) - usual.mean
    usual.mean += rate * gap
    usual.variance = (1 - rate) * (usual.variance + rate * gap * gap)


@inlined
def learn_profile(
    profiles: Profiles,
    scale: Scale,
    usual: UsualDistance,
    label: int,
    values: Floats,
    terms: Floats,
) -> None:
    is_far = _distance(profiles, scale, label, values, terms) > threshold(usual)
    profiles.far_streak[label] = profiles.far_streak[label] + 1 if is_far else 0
    if profiles.far_streak[label] == MOVED_AFTER:
        profiles.far_streak[label] = profiles.events[label] = 0
        profiles.mean[label] = np.nan

    profiles.events[label] += 1
    rate = max(1 / profiles.events[label], PROFILE_RATE)
    is_young = profiles.events[label] <= YOUNG_PROFILE
    means, variances = profiles.mean[label], profiles.variance[label]
    for column in range(len(values)):
        value, mean, variance = values[column], means[column], variances[column]
        span, grain = scale.span[column], scale.grain[column]
        deviation = np.sqrt(_bounded_variance(variance, span, grain))
        gap = clip(value - mean, span if is_young else CLIP_DEVIATIONS * deviation)
        if np.isnan(mean):
            mean, variance = value, (span / 8) ** 2
        else:
            mean, variance = mean + rate * gap, (1 - rate) * (variance + rate * gap * gap)
        if not np.isnan(value):
            means[column], variances[column] = mean, variance


@inlined
def _distance(profiles: Profiles, scale: Scale, label: int, values: Floats, terms: Floats) -> float:
    """From the class's mean, over the columns that both have, with 1 at a Gaussian's edge."""
    total, compared = 0.0, 0
    for column in range(len(values)):
        gap, span = values[column] - profiles.mean[label, column], scale.span[column]
        variance = _bounded_variance(profiles.variance[label, column], span, scale.grain[column])
        term = gap * gap / variance if span > 0 else BROKEN_CONSTANT**2
        terms[column] = term if abs(gap) > 0 else 0.0
        compared += not np.isnan(gap)
    # Apart, because a loop that sums in order is not vectorised.
    for column in range(len(values)):
        total += terms[column]
    return float(np.sqrt(total) / (np.sqrt(compared) + GAUSSIAN_TAIL)) if compared else np.nan


@kernel
def _bounded_variance(variance: float, span: float, grain: float) -> float:
    # The floor keeps one step of a discrete column from being an outlier all by itself.
    return min(max(variance, max(grain * 0.25, span * 0.001) ** 2), span**2)
