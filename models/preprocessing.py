"""What is done once for all of a stream's learners: follow the scale, and the classes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import (
    NO_CORRECTIONS,
    NONE,
    UNLABELLED,
    WITHHELD,
    Batch,
    Columns,
    Flags,
    Floats,
    Ints,
)
from granulo.models.outliers import classes
from granulo.models.outliers.classes import Profiles, UsualDistance
from granulo.models.outliers.normality import (
    ClassScores,
    Shapes,
    is_gaussian,
    is_tested,
    observe_shapes,
)
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.models.runtime.kernel import as_record, brief_entry, kernel
from granulo.models.runtime.pinning import Pinned
from granulo.models.scale import Scale, blurred, observe
from granulo.models.settings import LearnerSettings
from granulo.models.state import Arrays, StoredState, flatten

STORED = "scale", "profiles", "usual_distance", "shapes"


class ScaledBatch(NamedTuple):
    """A batch with the scale as it stood before each event."""

    low: Floats
    high: Floats
    middle: Floats
    span: Floats
    labels: Ints
    classes: int
    replaced: Ints = NO_CORRECTIONS

    def with_span(self, span: float) -> "ScaledBatch":
        """For a learner whose `span` setting fixes the scale. 0 leaves it as it is."""
        return self._replace(span=np.full_like(self.span, span)) if span else self

    def without(self, columns: Ints) -> "ScaledBatch":
        """With these columns missing."""
        if not len(columns):
            return self
        middle = _blanked(self.middle, columns)
        if self.low is self.high:
            return self._replace(low=middle, high=middle, middle=middle)
        low, high = _blanked(self.low, columns), _blanked(self.high, columns)
        return self._replace(low=low, high=high, middle=middle)


def _blanked(values: Floats, columns: Ints) -> Floats:
    result = values.copy()
    result[:, columns] = np.nan
    return result


class Sample(NamedTuple):
    """One event of a `ScaledBatch`."""

    low: Floats
    high: Floats
    middle: Floats
    span: Floats
    label: int
    replaced: int = NONE


@kernel
def sample_at(batch: ScaledBatch, row: int) -> Sample:
    low, high, middle, span = batch.low[row], batch.high[row], batch.middle[row], batch.span[row]
    replaced = batch.replaced[row] if len(batch.replaced) else NONE
    return Sample(low, high, middle, span, batch.labels[row], replaced)


@kernel
def per_span(sample: Sample, column: int) -> float:
    """What turns the user's units into spans. A constant column counts for nothing."""
    span = sample.span[column]
    return float(1 / span) if span > 0 else 0.0


class Parts(NamedTuple):
    scale: Scale
    profiles: Profiles
    usual_distance: UsualDistance
    shapes: Shapes
    has_only_numbers: bool
    derived: Ints  # these two are columns that make no event an outlier
    unscaled: Ints  # categories and candidates, which have no span
    work: Floats  # three values by column


class Preprocessor:
    """It holds the span of each column of numbers, and each class's profile over those."""

    def __init__(self) -> None:
        learned = Scale.empty(), Profiles.empty(), as_record(UsualDistance()), Shapes.empty()
        none = np.empty(0, np.int64)
        self._parts = Pinned(Parts(*learned, True, none, none, np.empty((3, 0))))
        self._classes = 0  # that there is room for

    @property
    def has_only_numbers(self) -> bool:
        return self._parts.value.has_only_numbers

    @property
    def span(self) -> Floats:
        return self._parts.value.scale.span

    def sampled(self, column: int) -> Floats:
        scale = self._parts.value.scale
        return scale.sample[column, : scale.changes[column]]

    def open_columns(self, columns: Columns) -> None:
        old, is_number = self._parts.value, ~(columns.indicator | columns.is_category)
        scale = old.scale.with_columns(columns)
        self._replace(
            scale=scale,
            profiles=old.profiles.with_columns(columns),
            shapes=old.shapes.with_columns(len(scale.span)),
            has_only_numbers=old.has_only_numbers and bool(is_number.all()),
            derived=np.append(old.derived, columns.indices[columns.derived]),
            unscaled=np.append(
                old.unscaled, columns.indices[columns.is_category | columns.is_candidate]
            ),
            work=np.empty((3, len(scale.span))),
        )

    def process(self, batch: Batch) -> tuple[ScaledBatch, ClassScores]:
        """The batch for the learners, and its scores."""
        low = np.ascontiguousarray(batch.low, np.float64)
        high = np.ascontiguousarray(batch.high, np.float64)
        middle, labels = low if high is low else (low + high) / 2, batch.labels.astype(np.int64)
        scaled = ScaledBatch(
            low, high, middle, np.empty_like(middle), labels, batch.classes, batch.replaced
        )
        scores = ClassScores.blank(len(middle))
        self.process_into(scaled, scores)
        return scaled, scores

    def process_into(self, batch: ScaledBatch, scores: ClassScores) -> None:
        """Fill in the spans, and blank scores."""
        if batch.classes > self._classes:
            self._classes = batch.classes
            self._replace(profiles=self._parts.value.profiles.with_classes(batch.classes))
        _scale_and_score(self._parts, batch, scores)

    def view(self, batch: ScaledBatch, settings: LearnerSettings) -> ScaledBatch:
        """Returns the batch as a learner with these settings is to see it."""
        if not settings.derived_features:
            batch = batch.without(self._parts.value.derived)
        return batch.with_span(settings.span)

    def drop_numbers(self, column: int, match: Callable[[Floats], Flags]) -> None:
        """The scale's sample must stay full and sorted, so a middling value takes their place."""
        previous = self._parts.value.scale.previous[column : column + 1]
        previous[match(previous)] = np.nan
        sample = self.sampled(column)
        others = sample[~(goes := match(sample))]
        sample[goes] = others[len(others) // 2] if len(others) else 0
        sample.sort()

    def blur(self, private: list[int]) -> None:
        """Start these columns and constants afresh, and round what it keeps of the others."""
        scale, profiles = self._parts.value[:2]
        scale.previous[:] = np.nan
        scale.sample[:] = blurred(scale.sample, scale.span[:, None])
        profiles.mean[:] = blurred(profiles.mean, scale.span)  # a class may have had one event
        if afresh := [*private, *np.flatnonzero(scale.span == 0)]:
            self.open_columns(Columns.numbers(np.array(afresh)))

    def most_bytes(self, columns: int, classes: int) -> int:
        scale, shapes = self._parts.value.scale, self._parts.value.shapes
        return int(
            8 * columns * (scale.sample.shape[1] + len(scale) - 1 + len(shapes) + 2 * classes)
        )

    def state(self) -> Arrays:
        parts = self._parts.value
        return {k: v for name in STORED for k, v in flatten(name, getattr(parts, name)).items()}

    def restore(self, stored: StoredState) -> None:
        classes = stored.length("profiles.events", most=max(stored.classes, 1))
        like = self._parts.value._replace(profiles=self._parts.value.profiles.with_classes(classes))
        self._replace(**{name: stored.load(name, getattr(like, name)) for name in STORED})

    def _replace(self, **parts: Any) -> None:
        self._parts = Pinned(self._parts.value._replace(**parts))


@brief_entry
def _scale_and_score(parts: Pinned[Parts], batch: ScaledBatch, scores: ClassScores) -> None:
    scale, profiles, usual, shapes, has_only_numbers, derived, unscaled, work = parts.value
    numbers, values, terms = work[0], work[1], work[2]
    for row in range(len(batch.labels)):
        for column in range(len(values)):
            numbers[column] = values[column] = batch.middle[row, column]
            batch.span[row, column] = scale.span[column]
        for column in unscaled:
            numbers[column] = values[column] = np.nan
        for column in derived:
            values[column] = np.nan
        nearest, distance = classes.nearest_profile(profiles, scale, values, terms)
        scores.score[row] = classes.score(usual, distance)
        is_far = scores.score[row] > FLAG_SCORE
        if is_far and has_only_numbers and is_gaussian(shapes, usual):
            scores.is_gaussian[row], scores.is_tested[row] = True, is_tested(shapes)

        label = batch.labels[row]
        if label == WITHHELD:
            continue
        profile = label if label >= 0 else nearest
        if has_only_numbers:
            observe_shapes(shapes, profiles, profile, values)
        if label == UNLABELLED and is_far:
            batch.labels[row] = WITHHELD  # an outlier must never label itself
        else:
            observe(scale, numbers)
            classes.learn_profile(profiles, scale, usual, profile, values, terms)
        classes.learn_distance(usual, distance)
