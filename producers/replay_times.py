"""The times that a replay goes by, without the wild ones among them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")

LOOK_AHEAD = 2_000  # items


def with_times(
    items: Iterable[Item], time_of: Callable[[Item], float | None], leap: float
) -> Iterator[tuple[Item, float | None]]:
    """A leap counts only if the times don't come back from it."""
    timed = ((item, time_of(item)) for item in items)
    ahead: deque[tuple[Item, float | None]] = deque()
    latest: float | None = None
    while found := (ahead.popleft() if ahead else next(timed, None)):
        item, time = found
        if time is not None and latest is not None and abs(time - latest) > leap:
            ahead.extend(islice(timed, LOOK_AHEAD - len(ahead)))
            earliest = min((t for _, t in ahead if t is not None and t >= latest), default=None)
            if earliest is not None:
                time = min(max(time, latest), earliest)
        latest = latest if time is None else time
        yield item, time
