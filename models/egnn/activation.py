"""How strongly each granule answers to a sample (§3.2, §4.7, §4.8)."""

from typing import NamedTuple

import numpy as np

from models.arrays import NONE, Floats
from models.egnn.granules import Granules, Network, add_squared_gaps
from models.egnn.settings import Norms
from models.extremes import break_tie, most_of
from models.kernel import inlined, kernel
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


@inlined
def respond(net: Network, sample: Sample, response: Response) -> None:
    granules, held, firing = net.granules, net.census.held, response.firing
    firing[:held] = 1.0
    response.distance[:held] = 0.0
    for column, value in enumerate(sample.middle):
        _silence_misses(granules, column, sample.low[column], sample.high[column], firing[:held])
        add_squared_gaps(net, column, value, per_span(sample, column), response.distance)

    for slot in range(held):
        if firing[slot] > 0:
            firing[slot] = granules.vitality[slot] * _strict(net, slot, sample)
    for slot in range(held):
        response.availability[slot] = firing[slot]
    if net.settings.neutral_growth:
        for slot in range(held):
            if granules.neutral[slot] > 0:
                response.availability[slot] = granules.vitality[slot] * _relaxed(net, slot, sample)


@inlined
def _silence_misses(granules: Granules, column: int, low: float, high: float, out: Floats) -> None:
    """Most supports miss a sample in some column, and then every T-norm gives 0."""
    for slot in range(len(out)):
        misses = (high < granules.a[column, slot]) | (low > granules.d[column, slot])
        out[slot] = 0.0 if misses else out[slot]


@inlined
def _strict(net: Network, slot: int, sample: Sample) -> float:
    """The T-norm of the columns' matches, which is the nullnorm at e = 0."""
    result = 1.0
    for column, low in enumerate(sample.low):
        if not np.isnan(low):
            result = t_norm(net.settings.norms, result, _match(net.granules, column, slot, sample))
    return result


@inlined
def _relaxed(net: Network, slot: int, sample: Sample) -> float:
    """The nullnorm of the columns' matches."""
    neutral, result = net.granules.neutral[slot], np.nan
    for column, low in enumerate(sample.low):
        if not np.isnan(low):
            match, first = _match(net.granules, column, slot, sample), np.isnan(result)
            result = match if first else nullnorm(net.settings.norms, neutral, result, match)
    return 1.0 if np.isnan(result) else result


@inlined
def _match(granules: Granules, column: int, slot: int, sample: Sample) -> float:
    low, high = sample.low[column], sample.high[column]
    return float(granules.weight[column, slot] * membership(granules, column, slot, low, high))


@kernel
def strongest(outputs: Floats, distance: Floats, held: int) -> int:
    """The granule with the largest output. Ties go to the nearest centre, then to the oldest."""
    return break_tie(outputs, most_of(outputs, held), distance, held) if held else NONE
