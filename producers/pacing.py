"""Releasing items at a fixed rate, or as their own times say."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import TypeVar

Item = TypeVar("Item")

LEAST_SLEEP = 0.001  # shorter waits are saved up
LONG_WAIT = 10.0  # seconds; before one, it looks whether the time is a wild one
LOOK_AHEAD = 2_000  # items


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


def with_times(
    items: Iterable[Item], time_of: Callable[[Item], float | None], leap: float
) -> Iterator[tuple[Item, float | None]]:
    """Give the times that a replay goes by. A leap counts only if they don't come back from it."""
    timed = ((item, time_of(item)) for item in items)
    ahead: deque[tuple[Item, float | None]] = deque()
    latest: float | None = None
    while found := (ahead.popleft() if ahead else next(timed, None)):
        item, moment = found
        if moment is not None and latest is not None and abs(moment - latest) > leap:
            ahead.extend(islice(timed, LOOK_AHEAD - len(ahead)))
            earliest = min((t for _, t in ahead if t is not None and t >= latest), default=None)
            if earliest is not None:
                moment = min(max(moment, latest), earliest)
        latest = latest if moment is None else moment
        yield item, moment
