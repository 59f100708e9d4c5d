"""Merging partitions by time, so that in a backlog labels still come just after their events."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, repeat
from operator import attrgetter, itemgetter

from granulo.pipeline.inputs.records import InputRecord

CLOCK_SLACK_MS = 60_000
TIMESTAMP = attrgetter("timestamp")


class Queue:
    """What has been fetched of one partition, and not yet copied."""

    def __init__(self, origin: bytes, is_label: bool) -> None:
        self.origin, self.is_label = origin, is_label
        self.records: list[InputRecord] = []
        self.times: list[int] = []  # in order, though the records' own may not be
        self.has_more = True  # on the broker

    def fill(self, records: list[InputRecord]) -> None:
        """Where times are out of order, an event goes early and a label late: both are safe."""
        times = list(map(TIMESTAMP, records))
        if self.is_label:
            latest = 1000 * time.time() + CLOCK_SLACK_MS
            self.times = list(accumulate((t if t <= latest else 0 for t in times), max))
        else:
            self.times = list(accumulate(reversed(times), min))[::-1]
        self.records = records


def take_in_order(queues: Sequence[Queue]) -> list[tuple[InputRecord, Queue]]:
    """All the records that none still on the broker could come before."""
    behind = [queue for queue in queues if queue.has_more]
    if not all(queue.records for queue in behind):
        return []
    bound = min((queue.times[-1] for queue in behind), default=2**63)
    taken: list[tuple[int, tuple[InputRecord, Queue]]] = []
    for queue in sorted(queues, key=attrgetter("is_label")):  # which settles a tie
        count = bisect_right(queue.times, bound)
        taken += zip(queue.times, zip(queue.records[:count], repeat(queue)), strict=False)
        del queue.records[:count], queue.times[:count]
    taken.sort(key=itemgetter(0))
    return list(map(itemgetter(1), taken))
