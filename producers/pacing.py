"""Releasing items at a fixed rate, or as their own times say."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import TypeVar

from granulo.producers.replay_times import with_times

Item = TypeVar("Item")

LEAST_SLEEP = 0.001  # shorter waits are saved up
LONG_WAIT = 10.0  # seconds; before one, it looks whether the time is a wild one


def at_rate(items: Iterable[Item], per_second: float) -> Iterator[Item]:
    numbers = count()
    return at_speed(items, lambda _: next(numbers), per_second)


def at_speed(
    items: Iterable[Item], time_of: Callable[[Item], float | None], speed: float
) -> Iterator[Item]:
    """An item with no time, or an earlier one than the last, follows at once."""
    due, latest = time.monotonic(), None
    for item, moment in with_times(items, time_of, max(LONG_WAIT * speed, 1)):
        if moment is not None:
            due += max(moment - latest, 0) / speed if latest is not None else 0
            latest = moment
        if (early := due - time.monotonic()) > LEAST_SLEEP:
            time.sleep(early)
        yield item
