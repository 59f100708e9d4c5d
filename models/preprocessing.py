"""What is done once for all of a stream's learners: follow the scale, and the classes."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import (
    NO_CORRECTIONS,
    NONE,
    UNLABELLED,
    WITHHELD,
    Batch,
    Columns,
    Floats,
    Ints,
)
from granulo.models.kernel import as_record, entry, kernel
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
from granulo.models.scale import Scale, observe
from granulo.models.state import Arrays, StoredState, flatten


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


class Preprocessor:
    def __init__(self) -> None:
        self._scale = Scale.empty()
        self._profiles = Profiles.empty()
        self._usual = as_record(UsualDistance())
        self._shapes = Shapes.empty()
        self._has_categories = False
        self._terms: Floats = np.empty(0)  # working space
        self._derived: Ints = np.empty(0, np.int64)  # columns; they make no event an outlier

    def open_columns(self, columns: Columns) -> None:
        self._scale = self._scale.with_columns(columns)
        self._profiles = self._profiles.with_columns(columns)
        self._shapes = self._shapes.with_columns(len(self._scale.span))
        self._terms = np.empty(len(self._scale.span))
        self._has_categories |= bool(columns.indicator.any())
        self._derived = np.append(self._derived, columns.indices[columns.derived])

    def process(self, batch: Batch) -> tuple[ScaledBatch, ScaledBatch, ClassScores]:
        """The batch for the learners, with and without derived columns, and its scores."""
        low = np.ascontiguousarray(batch.low, np.float64)
        high = np.ascontiguousarray(batch.high, np.float64)
        middle, labels = low if high is low else (low + high) / 2, batch.labels.astype(np.int64)
        scaled = ScaledBatch(
            low, high, middle, np.empty_like(middle), labels, batch.classes, batch.replaced
        )
        scores = ClassScores.blank(len(middle))
        sent = scaled.without(self._derived)
        self.process_into(sent, middle, scores)
        return scaled, sent, scores

    def process_into(self, sent: ScaledBatch, with_derived: Floats, scores: ClassScores) -> None:
        """Fill in the spans, and blank scores."""
        self._profiles = self._profiles.with_classes(sent.classes)
        state = self._scale, self._profiles, self._usual, self._shapes, not self._has_categories
        _scale_and_score(*state, sent, with_derived, scores, self._terms)

    def most_bytes(self, columns: int, classes: int) -> int:
        per_column = (
            self._scale.sample.shape[1] + len(self._scale) - 1 + len(self._shapes) + 2 * classes
        )
        return int(8 * columns * per_column)

    def state(self) -> Arrays:
        return (
            flatten("scale", self._scale)
            | flatten("profiles", self._profiles)
            | flatten("usual_distance", self._usual)
            | flatten("shapes", self._shapes)
        )

    def restore(self, stored: StoredState) -> None:
        classes = stored.length("profiles.events", most=max(stored.classes, 1))
        self._scale = stored.load("scale", self._scale)
        self._profiles = stored.load("profiles", self._profiles.with_classes(classes))
        self._usual = stored.load("usual_distance", self._usual)
        self._shapes = stored.load("shapes", self._shapes)


@entry
def _scale_and_score(
    scale: Scale,
    profiles: Profiles,
    usual: UsualDistance,
    shapes: Shapes,
    has_only_numbers: bool,
    batch: ScaledBatch,
    with_derived: Floats,
    scores: ClassScores,
    terms: Floats,
) -> None:
    for row in range(len(batch.labels)):
        values = batch.middle[row]
        for column in range(len(values)):
            batch.span[row, column] = scale.span[column]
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
            observe(scale, with_derived[row])
            classes.learn_profile(profiles, scale, usual, profile, values, terms)
        classes.learn_distance(usual, distance)
