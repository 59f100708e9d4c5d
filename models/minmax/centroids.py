"""How CFMM keeps each centroid in its box, and absorbs enclosed boxes (§2.3, §2.4)."""

import numpy as np

from granulo.models.arrays import NONE, Flags
from granulo.models.minmax.boxes import Boxes, Network, add, keep_budget, remove
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.store import close_gap

ROUNDING = 1e-12  # spans by which a centroid can be outside its box without having left it


@kernel
def blend(centroid: float, value: float, share: float, low: float, high: float) -> float:
    """Take a weighted mean (eqs. 20, 23) of what is known, held in the box against rounding."""
    if np.isnan(value):
        return centroid
    mean = value if np.isnan(centroid) else centroid + (value - centroid) * share
    return min(max(mean, low), high)


@kernel
def spin_off_strays(net: Network, sample: Sample, changed: Flags) -> None:
    """A centroid that a cut has left outside becomes a box, with half of the samples."""
    boxes, slot = net.boxes, 0
    while slot < net.counts.held:
        if changed[slot]:
            if _has_strayed(boxes, slot, sample):
                changed[_spin_off(net, slot)] = True
            _pull_in(boxes, slot)
            evicted = keep_budget(net)
            if evicted != NONE:
                close_gap(changed, evicted, net.counts.held + 1)
                slot -= evicted <= slot
        slot += 1


@inlined
def _has_strayed(boxes: Boxes, slot: int, sample: Sample) -> bool:
    for column, span in enumerate(sample.span):
        centroid = boxes.centroid[column, slot]
        outside = max(boxes.low[column, slot] - centroid, centroid - boxes.high[column, slot])
        if outside > ROUNDING * span:
            return True
    return False


@inlined
def _spin_off(net: Network, slot: int) -> int:
    boxes = net.boxes
    boxes.samples[slot] /= 2
    point = add(net, boxes.label[slot], boxes.samples[slot], boxes.active_at[slot])
    for plane in (boxes.low, boxes.high, boxes.centroid):
        for column in range(len(plane)):
            plane[column, point] = boxes.centroid[column, slot]
    return point


@inlined
def _pull_in(boxes: Boxes, slot: int) -> None:
    for column, centroids in enumerate(boxes.centroid):
        centroids[slot] = min(
            max(centroids[slot], boxes.low[column, slot]), boxes.high[column, slot]
        )


@kernel
def absorb_enclosed(net: Network, changed: Flags) -> None:
    """Each changed box absorbs those of its class that it encloses, or is absorbed in turn."""
    slot = 0
    while slot < net.counts.held:
        if changed[slot]:
            for inner in range(net.counts.held - 1, -1, -1):
                if _encloses(net.boxes, slot, inner):
                    _absorb(net, slot, inner, changed)
                    slot -= inner < slot
            for outer in range(net.counts.held):
                if _encloses(net.boxes, outer, slot):
                    _absorb(net, outer, slot, changed)
                    slot -= 1
                    break
        slot += 1


@inlined
def _encloses(boxes: Boxes, outer: int, inner: int) -> bool:
    if outer == inner or boxes.label[outer] != boxes.label[inner]:
        return False
    for column in range(len(boxes.low)):
        low, high = boxes.low[column, inner], boxes.high[column, inner]
        within = boxes.low[column, outer] <= low and high <= boxes.high[column, outer]
        if not (within or np.isnan(low)):
            return False
    return True


@kernel
def _absorb(net: Network, outer: int, inner: int, changed: Flags) -> None:
    boxes = net.boxes
    boxes.samples[outer] += boxes.samples[inner]  # eq. 24
    boxes.active_at[outer] = max(boxes.active_at[outer], boxes.active_at[inner])
    # Endless halving can take both counts to 0.
    share = boxes.samples[inner] / boxes.samples[outer] if boxes.samples[outer] else 0.0
    for column, centroids in enumerate(boxes.centroid):
        low, high = boxes.low[column, outer], boxes.high[column, outer]
        centroids[outer] = blend(centroids[outer], centroids[inner], share, low, high)
    close_gap(changed, inner, net.counts.held)
    remove(net, inner)
