"""What follows each learned sample: granularity, merging and forgetting (§4.1, §4.3, §4.6, §4.9).

`distance` is working space throughout, and the sample is passed only for its scale.
"""

import numpy as np

from granulo.models.arrays import NONE, Flags, Floats
from granulo.models.egnn.granules import Network, add, remove, shape, squared_distances_from
from granulo.models.extremes import break_tie, first_least, least_of
from granulo.models.preprocessing import Sample
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.store import close_gap


@inlined
def tidy(net: Network, sample: Sample, moved: Flags, distance: Floats) -> None:
    """`moved` marks the granules whose centre this sample changed."""
    settings = net.settings
    period_ended = net.progress.step % settings.period == 0
    if period_ended:
        _adapt_width(net)
    if settings.class_cap:
        _cap_classes(net, sample, moved, distance)
    if settings.granule_cap or _any(moved):
        _merge_neighbours(net, sample, moved, distance)
    if period_ended and settings.outlier_distance:
        _drop_isolated(net, sample, distance)
    _age(net)
    if net.counts.held > settings.budget:
        remove(net, _weakest(net))
        net.counts.evicted += 1


@kernel
def _any(flags: Flags) -> bool:
    """numba's own stops at the first, and so is not vectorised."""
    found = False
    for i in range(len(flags)):
        found |= flags[i]
    return found


@inlined
def _adapt_width(net: Network) -> None:
    """Make new granules wider after many creations, and narrower after few (§4.1)."""
    progress, settings = net.progress, net.settings
    if progress.creations > settings.expected_creations:
        change = progress.creations / settings.period
    else:
        change = (progress.creations - settings.expected_creations) / settings.period
    width = progress.width * (1 + change)
    progress.width = min(max(width, settings.least_width), settings.most_width)
    progress.creations = 0


@inlined
def _cap_classes(net: Network, sample: Sample, moved: Flags, distance: Floats) -> None:
    """Join the two closest classes while there are too many: the later becomes an alias (§4.3)."""
    labels = net.granules.label[: net.counts.held]
    while _classes_held(net) > net.settings.class_cap:
        moved[:] = True
        first, second, _ = _closest_pair(net, sample, moved, distance, False)
        kept, joined = min(labels[first], labels[second]), max(labels[first], labels[second])
        for classes in (labels, net.alias):
            for i, label in enumerate(classes):
                if label == joined:
                    classes[i] = kept


@inlined
def _classes_held(net: Network) -> int:
    count = 0
    for label in range(len(net.alias)):
        count += label in net.granules.label[: net.counts.held]
    return count


@inlined
def _merge_neighbours(net: Network, sample: Sample, moved: Flags, distance: Floats) -> None:
    while True:
        over_cap = 0 < net.settings.granule_cap < net.counts.held
        if over_cap:
            moved[:] = True
        first, second, gap = _closest_pair(net, sample, moved, distance, True)
        if first != NONE and (over_cap or gap <= net.settings.merge_distance):
            moved[_merge(net, first, second, sample)] = True
            _remove_marked(net, max(first, second), moved)
            _remove_marked(net, min(first, second), moved)
        elif over_cap:
            _remove_marked(net, _weakest(net), moved)
        else:
            return


@kernel
def _closest_pair(
    net: Network, sample: Sample, moved: Flags, distance: Floats, same_class: bool
) -> tuple[int, int, float]:
    """Only pairs with a moved granule are searched: the rest were too far apart before."""
    labels, held = net.granules.label, net.counts.held
    first, second, least = NONE, NONE, np.inf
    for origin in range(held):
        if not moved[origin]:
            continue
        squared_distances_from(net, origin, sample, distance)
        label = labels[origin]
        for slot in range(held):
            if (labels[slot] == label) != same_class:
                distance[slot] = np.inf
        nearest = first_least(distance, held)
        if distance[nearest] < least:
            first, second, least = origin, nearest, distance[nearest]
    return first, second, np.sqrt(least)


@inlined
def _merge(net: Network, first: int, second: int, sample: Sample) -> int:
    """Add a granule at the middle of the pair's joint support (§4.3)."""
    g = net.granules
    slot = add(net, g.label[first])
    g.vitality[slot] = max(g.vitality[first], g.vitality[second])
    g.active_at[slot] = max(g.active_at[first], g.active_at[second])
    for column, span in enumerate(sample.span):
        low = np.fmin(g.a[column, first], g.a[column, second])
        high = np.fmax(g.d[column, first], g.d[column, second])
        middle = (low + high) / 2
        shape(g, slot, column, middle, middle, net.progress.width * span)
    return slot


@kernel
def _remove_marked(net: Network, slot: int, moved: Flags) -> None:
    close_gap(moved, slot, net.counts.held)
    remove(net, slot)


@inlined
def _drop_isolated(net: Network, sample: Sample, distance: Floats) -> None:
    """The last granule of a class is spared, or a distant new class could never start (§4.9)."""
    for slot in range(net.counts.held - 1, -1, -1):
        labels = net.granules.label[: net.counts.held]
        squared_distances_from(net, slot, sample, distance)
        isolated = least_of(distance, len(labels)) >= net.settings.outlier_distance**2
        if isolated and (labels[slot] in labels[:slot] or labels[slot] in labels[slot + 1 :]):
            remove(net, slot)


@inlined
def _age(net: Network) -> None:
    """Active granules recover, idle ones fade, and the faded are pruned (§4.6)."""
    vitality, settings, step = net.granules.vitality, net.settings, net.progress.step
    rate, idle_steps = settings.vitality_rate, settings.idle_steps
    prune_level, faded = settings.prune_level, 0
    for slot in range(net.counts.held):
        idle, level = step - net.granules.active_at[slot], vitality[slot]
        if idle == 0:
            level += rate * (1 - level)
        elif _is_multiple(idle, idle_steps):
            level *= rate
        vitality[slot] = level
        faded += level <= prune_level
    for _ in range(faded):
        remove(net, _weakest(net))


@kernel
def _is_multiple(number: int, factor: int) -> bool:
    """It is False if `factor` is 0. Unlike `%` this vectorises, and it is exact up to 2^50."""
    return bool(np.rint(number * (1 / factor)) * factor == number)


@inlined
def _weakest(net: Network) -> int:
    """Find the least vital granule, and of those the longest idle."""
    vitality, held = net.granules.vitality, net.counts.held
    return break_tie(vitality, least_of(vitality, held), net.granules.active_at, held)
