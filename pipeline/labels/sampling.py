"""Which events wait, when there is no room for all.

Each event has a lot, from its number alone, and waits if that is below the sampling rate. When room
runs out, the highest lots go and the rate falls to match. So neither an event's class nor the delay
of its label decides whether it is learned.

With no set wait, events that never get a label would push the rate towards 0. So those that are
older than any recent label was late go first. A few stay on, to show if labels start coming later.
"""

from dataclasses import dataclass

import numpy as np

from granulo.models.arithmetic import GOLDEN_RATIO, scattered
from granulo.models.arrays import Flags, Ints
from granulo.models.runtime.kernel import inlined, shared

SHED_SHARE = 1 / 64  # of the waiting events at once, since choosing them means reading them all
PATIENCE = 1.25  # times the longest delay, after which an event is overdue
OVERDUE_FACTOR = 16  # on its lot then; it goes on growing with the square of its age
FORGETTING = 1 / 16  # of an event, off the longest delay, with each event


@dataclass
class Sampler:
    rate: float = 1.0
    thinned: int = 0  # events that were left out
    room: int = 1  # for events, when it last ran out
    longest_delay: float = 0.0  # in events, of recent labels; 0 until one has come
    measured_at: int = 0


@inlined
def admits(sampler: Sampler, number: int, waiting: int, has_wait: bool) -> bool:
    """Call this for each event while the rate is below 1. It rises as room is left unused."""
    unused = max(abs(1 - waiting / sampler.room), SHED_SHARE)
    sure_to_fit = sampler.room / _patience(sampler.longest_delay, has_wait)  # without the overdue
    sampler.rate = min(max(sampler.rate * (1 + unused / sampler.room), sure_to_fit), 1.0)
    is_admitted = scattered(number) < sampler.rate
    sampler.thinned += not is_admitted
    return is_admitted


@inlined
def note_delay(sampler: Sampler, number: int, now: int) -> None:
    """One label can only double the longest delay, or halve it."""
    longest, delay = sampler.longest_delay, now - number + 1.0
    if delay >= longest:
        sampler.longest_delay = min(delay, 2 * longest) if longest else delay
    else:
        faded = longest - FORGETTING * (now - sampler.measured_at)
        sampler.longest_delay = max(faded, longest / 2, delay)
    sampler.measured_at = now


def shed(sampler: Sampler, numbers: Ints, now: int, least: int, has_wait: bool) -> Flags:
    """Which of the waiting events go."""
    lots = numbers * GOLDEN_RATIO % 1
    lateness = (now - numbers) / _patience(float(sampler.longest_delay), has_wait)
    is_overdue = lateness > 1
    lots[is_overdue] *= OVERDUE_FACTOR * lateness[is_overdue] ** 2
    kept = len(numbers) - max(int(SHED_SHARE * len(numbers)), least)
    bar = float(np.partition(lots, kept)[kept])
    goes: Flags = lots >= bar
    sampler.rate, sampler.room = min(bar, 2 * sampler.rate, 1.0), max(len(numbers) - least, 1)
    sampler.thinned += int(np.count_nonzero(goes & ~is_overdue))
    return goes


@shared
def _patience(longest_delay: float, has_wait: bool) -> float:
    return PATIENCE * longest_delay if longest_delay and not has_wait else np.inf
