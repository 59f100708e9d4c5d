"""How one labelled sample changes the boxes: expansion, overlap test, contraction."""

import numpy as np

from models.arrays import NONE, Floats
from models.kernel import kernel
from models.lookout import Sample, per_span
from models.minmax.boxes import Network, add, remove
from models.minmax.overlap import separate
from models.store import first_least


@kernel
def learn(net: Network, sample: Sample, shortfall: Floats) -> None:
    boxes = net.boxes
    net.progress.step += 1
    slot = _best_of_class(net, sample.label, shortfall)
    if slot == NONE or not (shortfall[slot] == 0 or _can_expand(net, slot, sample)):
        add(net, sample)
        _keep_budget(net)
        return

    boxes.samples[slot] += 1
    boxes.active_at[slot] = net.progress.step
    if _expand(net, slot, sample):
        for other in range(net.census.held):
            if boxes.label[other] != sample.label:
                separate(boxes, slot, other, sample)


@kernel
def _best_of_class(net: Network, label: int, shortfall: Floats) -> int:
    best, least = NONE, np.inf
    for slot in range(net.census.held):
        if net.boxes.label[slot] == label and shortfall[slot] < least:
            best, least = slot, shortfall[slot]
    return best


@kernel
def _grown_side(net: Network, slot: int, column: int, sample: Sample) -> tuple[float, float]:
    """Eq. 4."""
    low = np.fmin(net.boxes.low[column, slot], sample.low[column])
    high = np.fmax(net.boxes.high[column, slot], sample.high[column])
    return low, high


@kernel
def _can_expand(net: Network, slot: int, sample: Sample) -> bool:
    """The grown box's mean side must be within the size limit (eq. 3)."""
    total, sides = 0.0, 0
    for column in range(len(sample.low)):
        low, high = _grown_side(net, slot, column, sample)
        if high > low and sample.span[column] == 0:
            return False  # nothing says yet how large a step this is
        if not np.isnan(low):
            total += (high - low) * per_span(sample, column)
            sides += 1
    return total <= sides * net.settings.box_size


@kernel
def _expand(net: Network, slot: int, sample: Sample) -> bool:
    """Returns whether the box changed."""
    boxes, changed = net.boxes, False
    for column in range(len(sample.low)):
        low, high = _grown_side(net, slot, column, sample)
        if not np.isnan(low) and (low, high) != (boxes.low[column, slot], boxes.high[column, slot]):
            boxes.low[column, slot], boxes.high[column, slot] = low, high
            changed = True
    return changed


@kernel
def _keep_budget(net: Network) -> None:
    if net.census.held > net.settings.budget:
        remove(net, first_least(net.boxes.active_at, net.census.held))
        net.census.evicted += 1
