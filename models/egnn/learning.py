"""How one sample changes the granules that it touches (§4.2, §4.4, §4.5, §4.7)."""

import numpy as np

from granulo.models.arrays import NONE, UNLABELLED, Flags
from granulo.models.egnn.activation import Response, membership, nearest, strongest
from granulo.models.egnn.granules import Network, add, remove, shape
from granulo.models.egnn.settings import PreLabel
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import inlined

LEAST_WEIGHT = 1e-12  # a weight that reached 0 would hide its granule from learning for good


@inlined
def learn(net: Network, sample: Sample, response: Response, moved: Flags) -> bool:
    """Returns whether the sample had a class to learn. Marks the granules whose centre moved."""
    is_labelled = sample.label != UNLABELLED
    label = net.alias[sample.label] if is_labelled else _pre_label(net, sample, response)
    if label == NONE:
        return False
    net.progress.step += 1
    moved[:] = False
    if not _visit_candidates(net, sample, label, response, moved):
        _raise_neutral_elements(net, sample, label)
        moved[_create(net, sample, label)] = True
    return True


@inlined
def retract(net: Network, sample: Sample) -> None:
    """Remove the granules that hold the sample in their core, under the label that is replaced."""
    replaced = net.alias[sample.replaced]
    for slot in range(net.counts.held - 1, -1, -1):
        if net.granules.label[slot] == replaced and _is_in_core(net, slot, sample):
            remove(net, slot)


@inlined
def _is_in_core(net: Network, slot: int, sample: Sample) -> bool:
    for column, value in enumerate(sample.middle):
        if value < net.granules.b[column, slot] or value > net.granules.c[column, slot]:
            return False
    return True


@inlined
def _pre_label(net: Network, sample: Sample, response: Response) -> int:
    held, labels, policy = net.counts.held, net.granules.label, net.settings.pre_label
    if held == 0 or policy == PreLabel.NEVER:
        return NONE
    closest = nearest(net, sample, response.distance)
    if policy == PreLabel.UNCONTESTED:
        if response.firing[closest] == 0:
            return NONE
        for slot in range(held):
            if response.firing[slot] > 0 and labels[slot] != labels[closest]:
                return NONE
    return int(labels[closest])


@inlined
def _visit_candidates(
    net: Network, sample: Sample, label: int, response: Response, moved: Flags
) -> bool:
    """Contract the wrong granules that outrank the best right one, and widen that one if any."""
    granules, availability = net.granules, response.availability
    for slot in response.awake[: response.how_many[0]]:
        if availability[slot] > 0 and granules.label[slot] == label:
            granules.active_at[slot] = net.progress.step

    while True:
        slot = strongest(availability, response)
        if slot == NONE:
            return False
        moved[slot] = True
        if granules.label[slot] == label:
            moved[slot] = _widen_core(net, slot, sample)
            return True
        _contract(net, slot, sample)
        availability[slot] = 0.0


@inlined
def _widen_core(net: Network, slot: int, sample: Sample) -> bool:
    """Returns whether the centre moved, as it does when a column gets its first value."""
    g, centre_moved = net.granules, False
    for column in range(len(sample.low)):
        low, high = sample.low[column], sample.high[column]
        if np.isnan(low):
            continue
        if np.isnan(g.a[column, slot]):
            shape(g, slot, column, low, high, net.progress.width * sample.span[column])
            centre_moved = True
        elif membership(g, column, slot, low, high) > 0:
            g.b[column, slot] = min(g.b[column, slot], max(low, g.a[column, slot]))
            g.c[column, slot] = max(g.c[column, slot], min(high, g.d[column, slot]))
    return centre_moved


@inlined
def _contract(net: Network, slot: int, sample: Sample) -> None:
    """Pull the support in, or where the sample is in the core, trust that column less (§4.5)."""
    g = net.granules
    for column in range(len(sample.low)):
        low, high = sample.low[column], sample.high[column]
        if np.isnan(low - g.a[column, slot]) or membership(g, column, slot, low, high) == 0:
            continue
        if high < g.b[column, slot]:
            g.a[column, slot] = high
        elif low > g.c[column, slot]:
            g.d[column, slot] = low
        else:
            decayed = g.weight[column, slot] * net.settings.weight_decay
            g.weight[column, slot] = max(decayed, LEAST_WEIGHT)


@inlined
def _raise_neutral_elements(net: Network, sample: Sample, label: int) -> None:
    """Make granules that matched in part readier to take the next such sample (§4.7)."""
    granules, growth = net.granules, net.settings.neutral_growth
    if growth == 0:
        return
    for slot in range(net.counts.held):
        if granules.label[slot] == label and _matches_in_part(net, slot, sample):
            granules.neutral[slot] += growth * (1 - granules.neutral[slot])


@inlined
def _matches_in_part(net: Network, slot: int, sample: Sample) -> bool:
    matched = missed = False
    for column, low in enumerate(sample.low):
        if not np.isnan(low):
            matches = membership(net.granules, column, slot, low, sample.high[column]) > 0
            matched, missed = matched or matches, missed or not matches
    return matched and missed


@inlined
def _create(net: Network, sample: Sample, label: int) -> int:
    slot = add(net, label)
    for column, span in enumerate(sample.span):
        low, high = sample.low[column], sample.high[column]
        shape(net.granules, slot, column, low, high, net.progress.width * span)
    net.progress.creations += 1
    return slot
