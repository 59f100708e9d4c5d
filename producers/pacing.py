"""Releasing items no faster than a rate."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

LEAST_SLEEP = 0.001  # shorter waits are saved up


def at_rate(items: Iterable[Item], per_second: float) -> Iterator[Item]:
    start = time.monotonic()
    for number, item in enumerate(items):
        if (early := start + number / per_second - time.monotonic()) > LEAST_SLEEP:
            time.sleep(early)
        yield item
