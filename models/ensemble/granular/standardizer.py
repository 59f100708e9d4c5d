"""Each column's mean and deviation, and the coordinates that granules are stored in.

Granules are float32, which halves their size and the time to search them. So that this loses
neither a timestamp nor a tiny quantity, a column is stored as `(value - origin) * zoom`. Origin and
zoom stay put until the data have left them far behind, and then the granules are converted.

A category's coordinate is its slot, and any two slots are as far apart as one column can put them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import clip
from granulo.models.arrays import Columns, Flags, Floats, Ints, Singles
from granulo.models.ensemble.granular.granules import Granules
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.state import padded

RATE = 0.002
LEAST_DEVIATION = 0.1  # spans; without it a flag that is seldom set would outweigh all the rest
MOST_GAP = 3.0  # deviations that one column can add, so that a heavy tail can't drown the rest
MOST_DEVIATIONS = 4.0  # from the mean, in a standardized value
USUAL_SIZE = 0.8  # of a standardized Gaussian value
FAR_SPANS = 100.0
MOVED_AFTER = 5  # far values in a row, which mean that it is the mean that is wrong
SLACK = 1024.0  # how far origin and zoom may be from the data's; it costs 10 of 24 bits
PRECISION = 1e-6  # of a coordinate; a rule would show anything less as digits of a value near 0
MOST_COORDINATE = 1e36  # the difference of two is still a float32


class Standardizer(NamedTuple):
    mean: Floats
    variance: Floats
    origin: Floats
    zoom: Floats  # 0 while the column is constant
    values: Ints  # how many it has had
    far_streak: Ints

    @classmethod
    def empty(cls) -> "Standardizer":
        return cls(*np.empty((4, 0)), *np.empty((2, 0), np.int64))

    def with_columns(self, columns: Columns) -> "Standardizer":
        standardizer = Standardizer(
            *(padded(array, int(columns.indices.max()) + 1) for array in self)
        )
        for array in standardizer:
            array[columns.indices] = 0
        standardizer.zoom[columns.indices] = columns.is_category
        return standardizer

    def in_user_units(self, plane: Singles) -> Floats:
        """Granule by column, from a plane that is column by granule."""
        values = self.origin + plane.T / np.where(self.zoom > 0, self.zoom, 1)
        is_rounding_error = (self.zoom > 0) & (np.abs(values) * self.zoom < PRECISION)
        return np.where(is_rounding_error, 0.0, values)


class Point(NamedTuple):
    """Working space: one event, with a value per column."""

    low: Singles  # these three are in stored coordinates, and NaN if missing
    high: Singles
    middle: Singles
    ally: Singles  # these two are copies of centroids, contiguous so that loops over them vectorise
    rival: Singles
    per_deviation: Floats  # turns coordinates into deviations; 0 if missing or constant
    standard: Floats  # deviations from the mean; 0 if missing or constant
    size: Floats  # the standard value's absolute size, less the usual; 0 where that is 0
    counted: NDArray[np.uint32]  # the columns that are neither missing nor constant
    how_many: Ints  # one value: the number of those
    is_category: Flags

    @classmethod
    def blank(cls, is_category: Flags) -> "Point":
        singles, floats = (
            np.empty((5, len(is_category)), np.float32),
            np.empty((3, len(is_category))),
        )
        counted, count = np.empty(len(is_category), np.uint32), np.empty(1, np.int64)
        return cls._make((*singles, *floats, counted, count, is_category))


@inlined
def standardize(standardizer: Standardizer, sample: Sample, point: Point) -> None:
    for column in range(len(sample.middle)):
        value, span, zoom = sample.middle[column], sample.span[column], standardizer.zoom[column]
        per_deviation = 1 / _deviation(standardizer.variance[column], span)
        standard = clip((value - standardizer.mean[column]) * per_deviation, MOST_DEVIATIONS)
        counts = (span > 0) & (zoom > 0) & (value == value) & ~point.is_category[column]
        point.standard[column] = standard if counts else 0.0
        by_category = MOST_GAP if point.is_category[column] & (value == value) else 0.0
        point.per_deviation[column] = per_deviation / zoom if counts else by_category
        point.size[column] = abs(standard) - USUAL_SIZE if counts and standard != 0 else 0.0

    count = 0
    for column in range(len(sample.middle)):
        point.counted[count] = column
        count += point.per_deviation[column] > 0
    point.how_many[0] = count


@inlined
def locate(standardizer: Standardizer, values: Floats, coordinates: Singles) -> None:
    for column in range(len(values)):
        coordinate = (values[column] - standardizer.origin[column]) * standardizer.zoom[column]
        coordinates[column] = _bounded(coordinate)


@inlined
def follow(standardizer: Standardizer, sample: Sample, is_category: Flags) -> None:
    """No value counts for more than a span, so a wild one can't flatten the scale."""
    for column in range(len(sample.middle)):
        value = sample.middle[column]
        if np.isnan(value) or is_category[column]:
            continue
        standardizer.values[column] += 1
        if standardizer.values[column] == 1:
            standardizer.origin[column] = standardizer.mean[column] = value
        span, gap = sample.span[column], value - standardizer.mean[column]
        if span > 0:
            is_far = abs(gap) > FAR_SPANS * span
            standardizer.far_streak[column] = standardizer.far_streak[column] + 1 if is_far else 0
            if standardizer.far_streak[column] == MOVED_AFTER:
                standardizer.mean[column], standardizer.far_streak[column], gap = value, 0, 0.0
            gap = clip(gap, span)
            standardizer.variance[column] = min(standardizer.variance[column], span * span)
        rate = max(1 / standardizer.values[column], RATE)
        standardizer.mean[column] += rate * gap
        standardizer.variance[column] = (1 - rate) * (
            standardizer.variance[column] + rate * gap * gap
        )


@inlined
def refit(standardizer: Standardizer, sample: Sample, granules: Granules, held: int) -> bool:
    """Move the origin and zoom of each column that has outgrown them. Returns whether any had."""
    outgrown = 0  # counted first, as that loop vectorises and nearly always finds none
    for column in range(len(sample.span)):
        outgrown += _has_outgrown(standardizer, sample, column)
    if outgrown:
        for column in range(len(sample.span)):
            if _has_outgrown(standardizer, sample, column):
                _move(standardizer, column, _size(standardizer, sample, column), granules, held)
    return outgrown > 0


@inlined
def _has_outgrown(standardizer: Standardizer, sample: Sample, column: int) -> bool:
    size, offset = (
        _size(standardizer, sample, column),
        abs(standardizer.mean[column] - standardizer.origin[column]),
    )
    fits = 1 / SLACK < size * standardizer.zoom[column] < SLACK
    is_number = standardizer.values[column] > 0 or standardizer.zoom[column] == 0
    return is_number and size != 0 and not (fits and offset < SLACK * size)


@inlined
def _size(standardizer: Standardizer, sample: Sample, column: int) -> float:
    span, width = sample.span[column], sample.high[column] - sample.low[column]
    # The span lags by an event, so it is still 0 at a column's first change.
    size = span if span > 0 else np.sqrt(standardizer.variance[column])
    return float(width if size == 0 and width > 0 else size)


@inlined
def _move(
    standardizer: Standardizer, column: int, size: float, granules: Granules, held: int
) -> None:
    mean, origin, zoom = (
        standardizer.mean[column],
        standardizer.origin[column],
        standardizer.zoom[column],
    )
    stretch, shift = 1 / (size * zoom) if zoom > 0 else 0.0, (origin - mean) / size
    for slot in range(held):
        for box in (granules.low, granules.high):
            box[slot, column] = _bounded(box[slot, column] * stretch + shift)
        centroid = granules.centroid[column, slot]
        granules.centroid[column, slot] = _bounded(centroid * stretch + shift)
    standardizer.origin[column], standardizer.zoom[column] = mean, 1 / size


@kernel
def _deviation(variance: float, span: float) -> float:
    return float(min(max(np.sqrt(variance), LEAST_DEVIATION * span), span))


@kernel
def _bounded(coordinate: float) -> float:
    """Unlike `clip`, this is sure to keep NaN."""
    is_beyond = abs(coordinate) > MOST_COORDINATE
    return np.copysign(MOST_COORDINATE, coordinate) if is_beyond else coordinate
