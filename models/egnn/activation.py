"""How strongly each granule answers to a sample (§3.2, §4.7, §4.8)."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Ints
from granulo.models.egnn.granules import Granules, Network, add_squared_gaps, centre
from granulo.models.egnn.settings import Norms
from granulo.models.extremes import first_least
from granulo.models.preprocessing import Sample, per_span
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.scale import squared_gap


class Response(NamedTuple):
    """This is working space. The last two have a value only for the granules that are awake."""

    awake: Ints  # the slots, oldest first, of the few granules whose outputs may be above 0
    how_many: Ints  # one value: the number of those
    firing: Floats  # o(0)
    availability: Floats  # o(e)
    distance: Floats  # squared, to the centre

    @classmethod
    def blank(cls, slots: int) -> "Response":
        return cls(np.empty(slots, np.int64), np.empty(1, np.int64), *np.empty((3, slots)))


@kernel
def membership(granules: Granules, column: int, slot: int, low: float, high: float) -> float:
    """Return the trapezoid's highest value on `[low, high]`, or 1 if either side is unknown."""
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
    """Return the T-norm above the neutral element, its dual S-norm below, and else the element."""
    if min(s, t) > neutral:
        room = 1 - neutral
        return neutral + room * t_norm(norms, (s - neutral) / room, (t - neutral) / room)
    if max(s, t) < neutral:
        return neutral * (1 - t_norm(norms, 1 - s / neutral, 1 - t / neutral))
    return neutral


@inlined
def respond(net: Network, sample: Sample, response: Response) -> None:
    granules, held, firing = net.granules, net.counts.held, response.firing
    firing[:held] = 1.0
    for column in range(len(sample.low)):
        _silence_misses(granules, column, sample.low[column], sample.high[column], firing[:held])

    count, relaxes = 0, net.settings.neutral_growth > 0
    for slot in range(held):
        if firing[slot] > 0 or (relaxes and granules.neutral[slot] > 0):
            response.awake[count] = slot
            count += 1
    response.how_many[0] = count

    for slot in response.awake[:count]:
        strict = _strict(net, slot, sample) if firing[slot] > 0 else 0.0
        relaxed = _relaxed(net, slot, sample) if granules.neutral[slot] > 0 else strict
        firing[slot] = granules.vitality[slot] * strict
        response.availability[slot] = granules.vitality[slot] * relaxed
        response.distance[slot] = _squared_distance(granules, slot, sample)


@inlined
def _silence_misses(granules: Granules, column: int, low: float, high: float, out: Floats) -> None:
    """Most supports miss a sample in some column, and then every T-norm gives 0."""
    for slot in range(len(out)):
        misses = (high < granules.a[column, slot]) | (low > granules.d[column, slot])
        out[slot] = 0.0 if misses else out[slot]


@inlined
def _strict(net: Network, slot: int, sample: Sample) -> float:
    """Return the T-norm of the columns' matches, which is the nullnorm at e = 0."""
    result = 1.0
    for column, low in enumerate(sample.low):
        if not np.isnan(low):
            result = t_norm(net.settings.norms, result, _match(net.granules, column, slot, sample))
    return result


@inlined
def _relaxed(net: Network, slot: int, sample: Sample) -> float:
    """Return the nullnorm of the columns' matches."""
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


@inlined
def _squared_distance(granules: Granules, slot: int, sample: Sample) -> float:
    total = 0.0
    for column, value in enumerate(sample.middle):
        if not np.isnan(value):
            total += squared_gap(centre(granules, column, slot), value, per_span(sample, column))
    return total


@inlined
def strongest(outputs: Floats, response: Response) -> int:
    """Find the granule of largest output above 0. Ties go to the nearest, then to the oldest."""
    best, most, least = NONE, 0.0, 0.0
    for slot in response.awake[: response.how_many[0]]:
        output, distance = outputs[slot], response.distance[slot]
        if output > most or (output == most and distance < least):
            best, most, least = slot, output, distance
    return best


@inlined
def nearest(net: Network, sample: Sample, distance: Floats) -> int:
    """Find the oldest granule with the nearest centre. This fills `distance`."""
    distance[: net.counts.held] = 0.0
    for column, value in enumerate(sample.middle):
        add_squared_gaps(net, column, value, per_span(sample, column), distance)
    return first_least(distance, net.counts.held) if net.counts.held else NONE
