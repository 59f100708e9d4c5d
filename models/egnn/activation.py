"""How strongly each granule answers to a sample (§3.2, §4.7, §4.8)."""

from typing import NamedTuple

import numpy as np

from models.arrays import NONE, Floats
from models.egnn.granules import Granules, Network, add_squared_gaps
from models.egnn.settings import Norms
from models.kernel import kernel
from models.lookout import Sample, per_span


class Response(NamedTuple):
    """Working space, with a value per granule."""

    firing: Floats  # o(0)
    availability: Floats  # o(e)
    distance: Floats  # squared, to the centre


@kernel
def membership(granules: Granules, column: int, slot: int, low: float, high: float) -> float:
    """The trapezoid's highest value on `[low, high]`. It is 1 where either side is unknown."""
    a, b = granules.a[column, slot], granules.b[column, slot]
    c, d = granules.c[column, slot], granules.d[column, slot]
    rising = (high - a) / (b - a) if high < b else 1.0
    falling = (d - low) / (d - c) if low > c else 1.0
    return float(max(0.0, min(rising, falling)))


@kernel
def t_norm(norms: Norms, s: float, t: float) -> float:
    if norms == Norms.MIN_MAX:
        return min(s, t)
    return s * t if norms == Norms.PRODUCT else max(0.0, s + t - 1)


@kernel
def nullnorm(norms: Norms, neutral: float, s: float, t: float) -> float:
    """The T-norm above the neutral element, its dual S-norm below, and the element between."""
    if min(s, t) > neutral:
        room = 1 - neutral
        return neutral + room * t_norm(norms, (s - neutral) / room, (t - neutral) / room)
    if max(s, t) < neutral:
        return neutral * (1 - t_norm(norms, 1 - s / neutral, 1 - t / neutral))
    return neutral


@kernel
def respond(net: Network, sample: Sample, response: Response) -> None:
    granules, held, norms = net.granules, net.census.held, net.settings.norms
    firing = response.firing
    firing[:held] = 1.0
    response.distance[:held] = 0.0
    for column, value in enumerate(sample.middle):
        if np.isnan(value):
            continue
        low, high = sample.low[column], sample.high[column]
        for slot in range(held):
            match = granules.weight[column, slot] * membership(granules, column, slot, low, high)
            firing[slot] = t_norm(norms, firing[slot], match)
        add_squared_gaps(net, column, value, per_span(sample, column), response.distance)

    for slot in range(held):
        # At e = 0 the nullnorm is the T-norm, which the loop above has already folded.
        relaxed = firing[slot] if granules.neutral[slot] == 0 else _relaxed(net, slot, sample)
        response.availability[slot] = granules.vitality[slot] * relaxed
        firing[slot] *= granules.vitality[slot]


@kernel
def _relaxed(net: Network, slot: int, sample: Sample) -> float:
    granules, result = net.granules, np.nan
    for column, (low, high) in enumerate(zip(sample.low, sample.high)):  # noqa: B905
        if not np.isnan(low):
            match = granules.weight[column, slot] * membership(granules, column, slot, low, high)
            neutral = granules.neutral[slot]
            first = np.isnan(result)
            result = match if first else nullnorm(net.settings.norms, neutral, result, match)
    return 1.0 if np.isnan(result) else result


@kernel
def strongest(outputs: Floats, distance: Floats, held: int) -> int:
    """The granule with the largest output. Ties go to the nearest centre, then to the oldest."""
    best, most, least = NONE, -1.0, np.inf
    for slot in range(held):
        if outputs[slot] > most or (outputs[slot] == most and distance[slot] < least):
            best, most, least = slot, outputs[slot], distance[slot]
    return best
