"""A min-max network's state, and how boxes are added and removed."""

from dataclasses import dataclass
from typing import NamedTuple

from granulo.models.arrays import NONE, Floats, Ints
from granulo.models.extremes import first_least
from granulo.models.minmax.settings import Method
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import kernel
from granulo.models.store import GranuleCounts, claim_slot, close_gap, close_gaps

TOP_GRADE = 10


class Boxes(NamedTuple):
    low: Floats  # v; NaN until the box has had a value in that column
    high: Floats  # w
    centroid: Floats  # it has no columns except in CFMM
    samples: Floats  # N, how many it has taken
    id: Ints
    label: Ints
    active_at: Ints
    grade: Ints  # its accuracy in tenths, which only E-CFMM measures


@dataclass
class Progress:
    step: int = 0


class Network(NamedTuple):
    """It holds the kernels' state. The first `counts.held` slots are in use, oldest first."""

    boxes: Boxes
    counts: GranuleCounts
    progress: Progress
    method: Method


@kernel
def has_room(net: Network) -> bool:
    """Say whether the arrays can take any one step. In CFMM, every box can spin off another."""
    return len(net.boxes.id) > min(net.method.budget, 2 * net.counts.held)


@kernel
def add(net: Network, label: int, samples: float, active_at: int) -> int:
    """Add a box. The caller shapes it."""
    boxes = net.boxes
    slot = claim_slot(net.counts, boxes.id)
    boxes.samples[slot] = samples
    boxes.label[slot] = label
    boxes.active_at[slot] = active_at
    boxes.grade[slot] = TOP_GRADE
    return slot


@kernel
def add_sample(net: Network, sample: Sample) -> None:
    """Give the sample a box of its own (eq. 19)."""
    boxes = net.boxes
    slot = add(net, sample.label, 1.0, net.progress.step)
    for column in range(len(sample.low)):
        boxes.low[column, slot], boxes.high[column, slot] = sample.low[column], sample.high[column]
    for column in range(len(boxes.centroid)):
        boxes.centroid[column, slot] = sample.middle[column]
    keep_budget(net)


@kernel
def remove(net: Network, slot: int) -> None:
    boxes, held = net.boxes, net.counts.held
    for plane in (boxes.low, boxes.high, boxes.centroid):
        close_gaps(plane, slot, held)
    close_gap(boxes.samples, slot, held)
    for integers in (boxes.id, boxes.label, boxes.active_at, boxes.grade):
        close_gap(integers, slot, held)
    net.counts.held -= 1


@kernel
def keep_budget(net: Network) -> int:
    """Returns the slot of the box that had to go, if any."""
    if net.counts.held <= net.method.budget:
        return NONE
    slot = first_least(net.boxes.active_at, net.counts.held)
    remove(net, slot)
    net.counts.evicted += 1
    return slot
