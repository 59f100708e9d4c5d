"""Merging partitions by time, so that in a backlog labels still come just after their events."""

import time
from collections.abc import Iterable
from operator import attrgetter

import numpy as np

from granulo.pipeline.inputs.records import Records

CLOCK_SLACK_MS = 60_000
NEVER = 2**63 - 1


class Queue:
    """It holds what has been fetched of one partition, and not yet copied."""

    def __init__(self, topic: str, partition: int, is_label: bool) -> None:
        self._sources, self.is_label = [(topic, partition)], is_label
        self.records = Records.of([])
        self.times = np.empty(0, np.int64)  # in order, though the records' own may not be
        self.has_more = True  # on the broker

    def fill(self, records: Records) -> None:
        """Where times are out of order, an event goes early and a label late: both are safe."""
        table, times = records.table, records.table["timestamp"]
        if self.is_label:
            latest = 1000 * time.time() + CLOCK_SLACK_MS
            self.times = np.maximum.accumulate(np.where(times <= latest, times, 0))
        else:
            self.times = np.minimum.accumulate(times[::-1])[::-1]
        table["is_label"] = self.is_label
        table["source"], table["source_offset"] = 0, table["offset"]
        self.records = Records(records.data, table, self._sources)


def take_in_order(queues: Iterable[Queue]) -> Records:
    """Take all the records that none still on the broker could come before."""
    queues = sorted(queues, key=attrgetter("is_label"))  # which settles a tie
    behind = [queue for queue in queues if queue.has_more]
    if not all(queue.records for queue in behind):
        return Records.of([])
    bound, parts, times = min((queue.times[-1] for queue in behind), default=NEVER), [], []
    for queue in queues:
        if count := queue.times.searchsorted(bound, "right"):
            parts.append(queue.records[:count])
            times.append(queue.times[:count])
            queue.records, queue.times = queue.records[count:], queue.times[count:]
    taken = Records.joined(parts)
    return taken[np.concatenate(times).argsort(kind="stable")] if len(parts) > 1 else taken
