"""How CFMM cuts a growing box and its rivals apart (§2.3), on trial so that it can refuse."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Flags, Floats, Ints
from granulo.models.minmax.boxes import Network
from granulo.models.minmax.expansion import grown_side
from granulo.models.preprocessing import Sample, per_span
from granulo.models.runtime.kernel import inlined, kernel


class Side(NamedTuple):
    """It holds a box's extent in one column."""

    low: float
    high: float
    centroid: float


class Trial(NamedTuple):
    """This working space holds the boxes as they would be if one of them took the sample."""

    low: Floats  # the grown box, by column
    high: Floats
    centroid: Floats
    changed: Flags  # by box, as are the rest
    cut_column: Ints  # a rival is cut in one column at most
    cut_low: Floats
    cut_high: Floats

    @classmethod
    def blank(cls, columns: int, slots: int) -> "Trial":
        low, high, centroid = np.empty((3, columns))
        flags, integers = np.empty(slots, np.bool_), np.empty(slots, np.int64)
        return cls(low, high, centroid, flags, integers, np.empty(slots), np.empty(slots))


@kernel
def cut(grown: Side, other: Side, gap: float, spare_centroids: bool) -> tuple[Side, Side]:
    """Return the two sides, moved `gap` apart."""
    up, down = grown.high - other.low, other.high - grown.low
    grown_is_lower = up < down or (up == down and grown.centroid <= other.centroid)
    lower, upper = (grown, other) if grown_is_lower else (other, grown)
    top, bottom = _new_ends(lower, upper, gap, spare_centroids, grown_is_lower)
    lower, upper = Side(lower.low, top, lower.centroid), Side(bottom, upper.high, upper.centroid)
    return (lower, upper) if grown_is_lower else (upper, lower)


@kernel
def _new_ends(
    lower: Side, upper: Side, gap: float, spare_centroids: bool, grown_is_lower: bool
) -> tuple[float, float]:
    """Return where the lower side is to end, and the upper to begin."""
    start, end = upper.low, lower.high
    lower_inside = spare_centroids and start <= lower.centroid <= end
    upper_inside = spare_centroids and start <= upper.centroid <= end
    lower_yields, upper_yields = (start - gap, start), (end, end + gap)
    halfway = _split((start + end) / 2, gap)

    if lower.low < start and end < upper.high:
        if lower_inside != upper_inside:
            return upper_yields if lower_inside else lower_yields
        if lower_inside and lower.centroid < upper.centroid:
            return _split((lower.centroid + upper.centroid) / 2, gap)
        return halfway
    if end == upper.high and (lower.low == start or (grown_is_lower and lower_inside)):
        return halfway
    return lower_yields if lower.low < start else upper_yields


@kernel
def _split(at: float, gap: float) -> tuple[float, float]:
    return at - gap / 2, at + gap / 2


@kernel
def cut_rivals(net: Network, slot: int, sample: Sample, trial: Trial) -> bool:
    """Cut the trial box against each rival that it overlaps. False if a cut is refused."""
    boxes = net.boxes
    for other in range(net.counts.held):
        trial.changed[other] = boxes.label[other] != sample.label and _meet(
            trial.low, trial.high, boxes.low, boxes.high, other
        )
        if trial.changed[other] and not _cut_rival(net, slot, other, sample, trial):
            return False
    return True


@inlined
def _meet(low: Floats, high: Floats, lows: Floats, highs: Floats, other: int) -> bool:
    """Touching counts, and an unknown side meets every other."""
    for column in range(len(low)):
        if high[column] < lows[column, other] or highs[column, other] < low[column]:
            return False
    return True


@inlined
def _cut_rival(net: Network, slot: int, other: int, sample: Sample, trial: Trial) -> bool:
    boxes, method = net.boxes, net.method
    column = _column_to_cut(net, other, sample, trial)
    if column == NONE:
        return False
    rival = Side(boxes.low[column, other], boxes.high[column, other], boxes.centroid[column, other])
    ours, theirs = cut(
        Side(trial.low[column], trial.high[column], trial.centroid[column]),
        rival,
        method.gap * sample.span[column],
        method.centroid_cut,
    )
    trial.low[column], trial.high[column] = ours.low, ours.high
    trial.cut_column[other] = column
    trial.cut_low[other], trial.cut_high[other] = theirs.low, theirs.high

    low, high = grown_side(boxes, slot, column, sample)
    we_keep_enough = ours.high - ours.low >= method.least_kept * (high - low)
    they_keep_enough = theirs.high - theirs.low >= method.least_kept * (rival.high - rival.low)
    return we_keep_enough and they_keep_enough


@inlined
def _column_to_cut(net: Network, other: int, sample: Sample, trial: Trial) -> int:
    """Find the shallowest overlap, among the columns with a scale and a side of some width."""
    best, least = NONE, np.inf
    for column, span in enumerate(sample.span):
        a, b = trial.low[column], trial.high[column]
        c, d = net.boxes.low[column, other], net.boxes.high[column, other]
        depth = min(b - c, d - a) * per_span(sample, column)
        if span > 0 and (a < b or c < d) and depth < least:
            best, least = column, depth
    return best
