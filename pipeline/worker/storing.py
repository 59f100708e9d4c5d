"""What a partition's next checkpoint will write, and when its streams get new snapshots.

Where many streams are behind their snapshots, they take turns between checkpoints, within a share
of the input's bytes and of the worker's time. So writes stay in proportion to the input, and the
journal to the state.
"""

import time
from typing import NamedTuple

from granulo.pipeline.commands.history import History
from granulo.pipeline.commands.history import Plan as HistoryPlan
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.activity import ACTIVITY, Activity
from granulo.pipeline.storage.changes import Changed
from granulo.pipeline.storage.checkpoints import SETTINGS
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.worker.rollout import Adopted

BYTES_SHARE = 2.0  # bytes of snapshots for each byte that enters the journal
TRICKLE_BYTES = 2**14  # more in each second, so that light traffic doesn't leave them behind
TIME_SHARE = 0.06  # of a worker's time
MOST_SAVED_BYTES, MOST_SAVED_SECONDS = 2**20, 0.05  # of credit that goes unused


class Plan(NamedTuple):
    """A partition's state at one offset."""

    offset: int
    parts: Changed
    history: HistoryPlan


class Storage:
    def __init__(
        self,
        processor: Processor,
        writer: CheckpointWriter,
        history: History,
        activity: Activity,
        adopted: Adopted,
        saved_offset: int | None,
    ) -> None:
        self.writer, self.history, self.adopted = writer, history, adopted
        self.processor, self._activity = processor, activity
        self._saved_offset = saved_offset
        self._bytes, self._seconds = float(MOST_SAVED_BYTES), 0.0  # of credit
        self._credited = 0, time.monotonic()  # the journal's size, and the time
        if writer.stage(processor.changes.take_replaced()):
            self._saved_offset = None

    @property
    def is_saved(self) -> bool:
        has_changes = self.processor.changes or self.history.has_expired(time.time())
        return self._saved_offset == self.processor.offset and not has_changes

    @property
    def _has_credit(self) -> bool:
        return self._bytes > 0 and self._seconds > 0

    def note(self, step: list[Outputs]) -> None:
        """Call this after each step of the processor, with all its outputs."""
        self.history.note(step, self.processor.streams, now := time.time())
        self._activity.note(step, now)

    def is_snapshot_due(self, is_idle: bool) -> bool:
        return self.processor.changes.has_many and (is_idle or self._has_credit)

    def add_credit(self, partitions: int) -> None:
        """For what has happened since the last call. The worker has that many partitions."""
        size, now = self.processor.changes.journal.size, time.monotonic()
        added, passed = size - self._credited[0], now - self._credited[1]
        self._bytes = (
            min(self._bytes, MOST_SAVED_BYTES) + BYTES_SHARE * added + TRICKLE_BYTES * passed
        )
        self._seconds = min(self._seconds + TIME_SHARE * passed / partitions, MOST_SAVED_SECONDS)
        self._credited = size, now

    def take_snapshot(self) -> float:
        """Of the stream that has been behind for longest. Returns the seconds that it took."""
        started, changes = time.monotonic(), self.processor.changes
        stream, self._saved_offset = next(iter(changes.behind.values())), None
        self.history.note_snapshot(stream, time.time())
        size, seconds = self.writer.stage(changes.take_snapshot(stream)), time.monotonic() - started
        if self._has_credit:  # or the worker is idle
            self._bytes, self._seconds = self._bytes - size, self._seconds - seconds
        return seconds

    def plan(self) -> Plan:
        """The processor must stand still meanwhile."""
        offset = self._saved_offset = self.processor.offset
        history = self.history.plan(self.processor.changes.due(), time.time())
        parts = self.processor.take_changes() | history.parts | {SETTINGS: self.adopted.as_part()}
        parts[ACTIVITY] = self._activity.as_part(self._is_stored)
        return Plan(offset, parts, history)

    def _is_stored(self, name: str) -> bool:
        return name in self.processor.streams or self.history.has_versions(name)
