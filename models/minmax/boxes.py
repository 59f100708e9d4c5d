"""A min-max network's state, and how boxes are added, removed and matched."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models.arrays import NONE, Floats, Ints
from models.kernel import kernel
from models.lookout import Sample, per_span
from models.minmax.settings import FmmSettings
from models.store import Census, claim_slot, close_gap, close_gaps

UNKNOWN_GAP = 0.25  # spans between a value and a box that has none in that column


class Boxes(NamedTuple):
    low: Floats  # v; NaN until the box has had a value in that column
    high: Floats  # w
    samples: Floats  # N, how many it has taken
    id: Ints
    label: Ints
    active_at: Ints


@dataclass
class Progress:
    step: int = 0


class Network(NamedTuple):
    boxes: Boxes
    census: Census
    progress: Progress
    settings: FmmSettings


@kernel
def add(net: Network, sample: Sample) -> None:
    boxes = net.boxes
    slot = claim_slot(net.census, boxes.id)
    for column in range(len(sample.low)):
        boxes.low[column, slot], boxes.high[column, slot] = sample.low[column], sample.high[column]
    boxes.samples[slot] = 1
    boxes.label[slot] = sample.label
    boxes.active_at[slot] = net.progress.step


@kernel
def remove(net: Network, slot: int) -> None:
    boxes, held = net.boxes, net.census.held
    for plane in (boxes.low, boxes.high):
        close_gaps(plane, slot, held)
    close_gap(boxes.samples, slot, held)
    for integers in (boxes.id, boxes.label, boxes.active_at):
        close_gap(integers, slot, held)
    net.census.held -= 1


@kernel
def measure_shortfalls(net: Network, sample: Sample, shortfall: Floats) -> None:
    """How far each box's membership B falls short of 1, times 2n (eq. 2).

    That ranks boxes as B does, and is exactly 0 inside a box.
    """
    boxes, slope = net.boxes, net.settings.slope
    shortfall[: net.census.held] = 0.0
    for column, low in enumerate(sample.low):
        if np.isnan(low):
            continue
        high, unit = sample.high[column], per_span(sample, column)
        for slot in range(net.census.held):
            above = _ramp((high - boxes.high[column, slot]) * unit, slope)
            below = _ramp((boxes.low[column, slot] - low) * unit, slope)
            unknown = np.isnan(boxes.low[column, slot])
            shortfall[slot] += _ramp(UNKNOWN_GAP, slope) if unknown else above + below


@kernel
def _ramp(gap: float, slope: float) -> float:
    return min(1.0, max(0.0, slope * min(1.0, gap)))


@kernel
def winner(net: Network, sample: Sample, shortfall: Floats) -> int:
    """The box of largest membership. Ties go to the nearest middle, then to the oldest."""
    best, least = NONE, np.inf
    for slot in range(net.census.held):
        if shortfall[slot] < least or (
            shortfall[slot] == least
            and _distance_to_middle(net.boxes, slot, sample)
            < _distance_to_middle(net.boxes, best, sample)
        ):
            best, least = slot, shortfall[slot]
    return best


@kernel
def _distance_to_middle(boxes: Boxes, slot: int, sample: Sample) -> float:
    total = 0.0
    for column, value in enumerate(sample.middle):
        gap = abs((boxes.low[column, slot] + boxes.high[column, slot]) / 2 - value)
        if not np.isnan(gap):
            total += gap * per_span(sample, column)
    return total
