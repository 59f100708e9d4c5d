"""eGNN's state, and how granules are added, removed and measured."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.models.egnn.settings import EgnnSettings
from granulo.models.preprocessing import Sample, per_span
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.scale import squared_gap
from granulo.models.store import GranuleCounts, claim_slot, close_gap, close_gaps


class Granules(NamedTuple):
    """Each has a trapezoid `a ≤ b ≤ c ≤ d` per column (§3.2), which is NaN until it has a value."""

    a: Floats
    b: Floats
    c: Floats
    d: Floats
    weight: Floats  # w
    neutral: Floats  # e
    vitality: Floats  # δ
    id: Ints
    label: Ints
    active_at: Ints


@dataclass
class Progress:
    width: float  # ρ
    step: int = 0  # h
    creations: int = 0  # Θ, in this period


class Network(NamedTuple):
    """It holds the kernels' state. The first `counts.held` slots are in use, oldest first."""

    granules: Granules
    counts: GranuleCounts
    progress: Progress
    settings: EgnnSettings
    alias: Ints  # the class that each label stands for, which the class cap can change


@kernel
def add(net: Network, label: int) -> int:
    """Add an active granule. The caller shapes it."""
    granules = net.granules
    slot = claim_slot(net.counts, granules.id)
    granules.label[slot] = label
    granules.active_at[slot] = net.progress.step
    granules.vitality[slot] = 1.0
    granules.neutral[slot] = 0.0
    return slot


@kernel
def shape(
    granules: Granules, slot: int, column: int, low: float, high: float, width: float
) -> None:
    """Put the core on `[low, high]`, in a support at least `width` wide (§4.2)."""
    middle = (low + high) / 2
    granules.a[column, slot] = np.minimum(low, middle - width / 2)
    granules.b[column, slot] = low
    granules.c[column, slot] = high
    granules.d[column, slot] = np.maximum(high, middle + width / 2)
    granules.weight[column, slot] = 1.0


@kernel
def remove(net: Network, slot: int) -> None:
    granules, held = net.granules, net.counts.held
    for plane in (granules.a, granules.b, granules.c, granules.d, granules.weight):
        close_gaps(plane, slot, held)
    for numbers in (granules.neutral, granules.vitality):
        close_gap(numbers, slot, held)
    for integers in (granules.id, granules.label, granules.active_at):
        close_gap(integers, slot, held)
    net.counts.held -= 1


@kernel
def centre(granules: Granules, column: int, slot: int) -> float:
    return float(granules.a[column, slot] + granules.d[column, slot]) / 2


@inlined
def add_squared_gaps(net: Network, column: int, value: float, unit: float, total: Floats) -> None:
    """Add one column's share of the squared distance from `value` to every centre (§4.3)."""
    if np.isnan(value):
        return
    for slot in range(net.counts.held):
        total[slot] += squared_gap(centre(net.granules, column, slot), value, unit)


@kernel
def squared_distances_from(net: Network, origin: int, sample: Sample, out: Floats) -> None:
    """Fill `out` with those to the other granules, on the sample's scale. Its own is infinite."""
    out[: net.counts.held] = 0.0
    for column in range(len(sample.span)):
        value = centre(net.granules, column, origin)
        add_squared_gaps(net, column, value, per_span(sample, column), out)
    out[origin] = np.inf
