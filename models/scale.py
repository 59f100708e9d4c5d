"""The span of each column: how wide its usual values range, in the user's units.

Granules stay in the user's units, and only distances are divided by the span, so a granule keeps
its meaning when the scale moves. The span is the range of a small sample of recent values, less
any wild ones. Only values that differ from the one before are sampled, so that a column which is
nearly always 0 still has a span.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import scattered
from granulo.models.arrays import Columns, Floats, Ints
from granulo.models.extremes import bits_of, float_of
from granulo.models.runtime.kernel import inlined
from granulo.models.state import padded

SAMPLE_SIZE = 64
MEMORY = 1024  # changes of value that a sampled one outlasts, on average
FENCE = 1.5  # a value is wild this many inner ranges outside the inner range
LEAST_SPAN = 1e-100  # below this, squared distances could overflow
BLUR = 1 / 16  # spans: the largest step of `blurred`
UNKNOWN_GAP = 0.25  # spans between a value and a granule that has none in that column


class Scale(NamedTuple):
    span: Floats  # 0 while the column is constant
    grain: Floats  # the least gap between sampled values: large for a discrete column
    previous: Floats
    changes: Ints
    sample: Floats  # column by value, each row sorted

    @classmethod
    def empty(cls) -> "Scale":
        span, grain, previous = np.empty((3, 0))
        return cls(span, grain, previous, np.empty(0, np.int64), np.empty((0, SAMPLE_SIZE)))

    def with_columns(self, columns: Columns) -> "Scale":
        scale = Scale(*(padded(array, int(columns.indices.max()) + 1) for array in self))
        scale.span[columns.indices] = scale.grain[columns.indices] = columns.indicator
        scale.previous[columns.indices] = np.nan
        scale.changes[columns.indices] = 0
        scale.sample[columns.indices] = 0
        return scale


def blurred(values: Floats, span: Floats | float) -> Floats:
    """Round them in decimal steps, which spare flags and small counts. A constant is blanked."""
    digits = -np.floor(np.log10(BLUR * np.where(span > LEAST_SPAN, span, np.nan)))
    per_step = np.float_power(10, digits)  # the last bit of `**` depends on the CPU
    return np.asarray(np.round(values * per_step) / per_step)


@inlined
def squared_gap(centre: float, value: float, per_span: float) -> float:
    """One column's share of the squared distance from a value to a granule, in spans."""
    gap = (centre - value) * per_span
    return UNKNOWN_GAP**2 if np.isnan(gap) else gap * gap


@inlined
def observe(scale: Scale, values: Floats) -> None:
    for column, value in enumerate(values):
        if np.isnan(value) or value == scale.previous[column]:
            continue
        scale.previous[column] = value
        scale.changes[column] += 1
        slot = _slot_for(scale.changes[column])
        if slot < SAMPLE_SIZE:
            sample = scale.sample[column, : min(scale.changes[column], SAMPLE_SIZE)]
            _replace_sorted(sample, slot, value)
            span = _tame_range(sample)
            if span > LEAST_SPAN:
                scale.span[column] = span
                scale.grain[column] = _least_gap(sample, span)


@inlined
def _slot_for(changes: int) -> int:
    """Reservoir sampling that forgets. A slot past the sample's end means "don't keep it"."""
    if changes <= SAMPLE_SIZE:
        return changes - 1
    return int(scattered(changes) * min(changes, MEMORY))


@inlined
def _replace_sorted(sample: Floats, slot: int, value: float) -> None:
    while slot > 0 and sample[slot - 1] > value:
        sample[slot] = sample[slot - 1]
        slot -= 1
    while slot < len(sample) - 1 and sample[slot + 1] < value:
        sample[slot] = sample[slot + 1]
        slot += 1
    sample[slot] = value


@inlined
def _tame_range(sample: Floats) -> float:
    """The range of the values within Tukey's fences, set about the inner three quarters."""
    first = (len(sample) + 4) // 8
    last = len(sample) - 1 - first
    reach = FENCE * (sample[last] - sample[first])
    lowest, highest = sample[first] - reach, sample[last] + reach
    while first > 0 and sample[first - 1] >= lowest:
        first -= 1
    while last < len(sample) - 1 and sample[last + 1] <= highest:
        last += 1
    return float(sample[last] - sample[first])


@inlined
def _least_gap(sample: Floats, span: float) -> float:
    least = bits_of(span)
    for i in range(len(sample) - 1):
        gap = sample[i + 1] - sample[i]
        least = min(least, bits_of(gap if gap > 0 else span))
    return float_of(least)
