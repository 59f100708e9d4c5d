"""How one labelled sample changes the boxes: a box takes it in, or it gets one of its own."""

import numpy as np

from granulo.models.arrays import NONE
from granulo.models.minmax.boxes import Network, add_sample, remove
from granulo.models.minmax.centroids import absorb_enclosed, blend, spin_off_strays
from granulo.models.minmax.cutting import Trial, cut_rivals
from granulo.models.minmax.expansion import can_expand, expand, grown_side
from granulo.models.minmax.matching import Match, best_of_class, measure
from granulo.models.minmax.overlap import separate
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import inlined, kernel


@kernel
def learn(net: Network, sample: Sample, match: Match, trial: Trial) -> None:
    """`match` must be the sample's own, and is used up."""
    net.progress.step += 1
    cost = match.shortfall
    slot = best_of_class(net, sample.label, cost)
    if slot != NONE and cost[slot] == 0:
        _take_inside(net, slot, sample)
        return

    if net.method.has_centroids:
        _add_distance_weights(net, sample, match)
    for _ in range(net.method.candidates):
        slot = best_of_class(net, sample.label, cost)
        if slot == NONE:
            break
        if can_expand(net, slot, sample) and _take_outside(net, slot, sample, trial):
            return
        cost[slot] = np.inf
    add_sample(net, sample)


@kernel
def retract(net: Network, sample: Sample, match: Match) -> None:
    """Remove the boxes that hold the sample under the label that is replaced."""
    measure(net, sample, match)
    for slot in range(net.counts.held - 1, -1, -1):
        if match.shortfall[slot] == 0 and net.boxes.label[slot] == sample.replaced:
            remove(net, slot)


@inlined
def _add_distance_weights(net: Network, sample: Sample, match: Match) -> None:
    """Turn the shortfalls of the sample's class into 1 − B + D/ΣD (eq. 22)."""
    labels, total, known = net.boxes.label[: net.counts.held], 0.0, 0
    for value in sample.low:
        known += not np.isnan(value)
    for slot, label in enumerate(labels):
        if label == sample.label:
            total += np.sqrt(match.distance[slot])
    for slot, label in enumerate(labels):
        if label == sample.label:
            weight = np.sqrt(match.distance[slot]) / total if total else 0.0
            match.shortfall[slot] = match.shortfall[slot] / (2 * known) + weight


@inlined
def _count(net: Network, slot: int) -> None:
    net.boxes.samples[slot] += 1
    net.boxes.active_at[slot] = net.progress.step


@inlined
def _take_inside(net: Network, slot: int, sample: Sample) -> None:
    boxes = net.boxes
    _count(net, slot)
    for column, centroids in enumerate(boxes.centroid):
        low, high = boxes.low[column, slot], boxes.high[column, slot]
        share = 1 / boxes.samples[slot]
        centroids[slot] = blend(centroids[slot], sample.middle[column], share, low, high)


@inlined
def _take_outside(net: Network, slot: int, sample: Sample, trial: Trial) -> bool:
    """Grow the box and clear it of its rivals. Only CFMM can refuse, and then nothing changes."""
    if not net.method.has_centroids:
        _count(net, slot)
        expand(net.boxes, slot, sample)
        separate(net, slot, sample)
        return True

    _grow_on_trial(net, slot, sample, trial)
    if not cut_rivals(net, slot, sample, trial):
        return False
    _commit(net, slot, trial)
    spin_off_strays(net, sample, trial.changed)
    if net.method.absorb:
        absorb_enclosed(net, trial.changed)
    return True


@inlined
def _grow_on_trial(net: Network, slot: int, sample: Sample, trial: Trial) -> None:
    share = 1 / (net.boxes.samples[slot] + 1)
    for column, value in enumerate(sample.middle):
        low, high = grown_side(net.boxes, slot, column, sample)
        trial.low[column], trial.high[column] = low, high
        trial.centroid[column] = blend(net.boxes.centroid[column, slot], value, share, low, high)


@inlined
def _commit(net: Network, slot: int, trial: Trial) -> None:
    boxes = net.boxes
    for rival in range(net.counts.held):
        if trial.changed[rival]:
            column, side = trial.cut_column[rival], (trial.cut_low[rival], trial.cut_high[rival])
            trial.changed[rival] = side != (boxes.low[column, rival], boxes.high[column, rival])
            boxes.low[column, rival], boxes.high[column, rival] = side
    for column, centroid in enumerate(trial.centroid):
        boxes.low[column, slot], boxes.high[column, slot] = trial.low[column], trial.high[column]
        boxes.centroid[column, slot] = centroid
    trial.changed[slot] = True
    _count(net, slot)
