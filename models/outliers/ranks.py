"""A distance's rank among the recent ones, which is what fixes the share of events flagged."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import FRACTION_BITS
from granulo.models.arrays import Singles
from granulo.models.extremes import bits_of, float_of
from granulo.models.runtime.kernel import inlined

FLAG_SCORE = 0.5  # an event that scores above this is an outlier
FLAGGED_SHARE = 0.002
MEMORY = 5000  # events
LAG = 64  # events at least, until a distance counts; so a burst is flagged before it is usual
LEAST_LEAD = 1e-4  # of a flagged score, so that it shows in four decimals

# A float's leading bits are its logarithm, nearly. These give 16 bins to a doubling.
BINS, BIN_SHIFT = 512, FRACTION_BITS - 4
LEAST_BITS = int(np.float64(2.0**-12).view(np.int64))


class Distances(NamedTuple):
    reaching: Singles  # by bin, how many were in it or above
    latest: NDArray[np.uint16]  # the bins of those that are not counted yet

    @classmethod
    def empty(cls) -> "Distances":
        return cls(np.zeros(BINS + 1, np.float32), np.zeros(2 * LAG, np.uint16))


@inlined
def score_of(distances: Distances, distance: float) -> float:
    """Half of its rank, from 0 to 1. A flagged one goes on towards 1 as the distance grows."""
    reaching, place = distances.reaching, _place(distance)
    found, events = int(place), reaching[0] + 1.0
    if reaching[found] + 1 > FLAGGED_SHARE * events:  # a tie counts against the flag
        beyond = reaching[found] - (place - found) * (reaching[found] - reaching[found + 1])
        return float(FLAG_SCORE * max(1 - (beyond + 1) / events, 0.0))
    while reaching[found - 1] + 1 <= FLAGGED_SHARE * events:
        found -= 1
    threshold = float_of(LEAST_BITS + (found << BIN_SHIFT))
    return FLAG_SCORE + max((1 - FLAG_SCORE) * (1 - threshold / distance), LEAST_LEAD)


@inlined
def count_distance(distances: Distances, events: int, distance: float, work: Singles) -> None:
    """`work` has a value for each bin."""
    distances.latest[events % (2 * LAG)] = int(_place(distance))
    if events > LAG and events % LAG == LAG - 1:
        older, work[:] = (events + 1) % (2 * LAG), 0
        for found in distances.latest[older : older + LAG]:
            work[found] += 1
        added = np.float32(0)
        for found in range(BINS - 1, -1, -1):
            added += work[found]
            kept = distances.reaching[found] * np.float32(1 - LAG / MEMORY)
            distances.reaching[found] = added + (kept if kept > 1e-3 else 0)  # tiny floats are slow


@inlined
def forget(distances: Distances) -> None:
    distances.reaching[:] = 0


@inlined
def _place(distance: float) -> float:
    """Its bin, and how far through that it is."""
    return min(max((bits_of(distance) - LEAST_BITS) / (1 << BIN_SHIFT), 0.0), BINS - 1.0)
