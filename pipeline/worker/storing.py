"""What a partition's next checkpoint will write.

Streams whose entries outweigh their snapshots take turns at new ones between checkpoints, within a
share of the worker's time, so that a fleet doesn't hold up one checkpoint.
"""

import time
from typing import NamedTuple

from granulo.pipeline.commands.history import History
from granulo.pipeline.commands.history import Plan as HistoryPlan
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.activity import ACTIVITY, Activity
from granulo.pipeline.storage.agreement import added_to, hashes_of
from granulo.pipeline.storage.checkpoints import SETTINGS, Changed
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.worker.rollout import Adopted

TIME_SHARE = 0.06  # of a worker's time
MOST_SAVED_SECONDS = 0.05  # of credit that goes unused


class Plan(NamedTuple):
    """A partition's state at one offset."""

    offset: int
    parts: Changed
    history: HistoryPlan
    digest: int


class Storage:
    """Holds all that one partition stores: its processor's state, history and activity."""

    def __init__(
        self,
        processor: Processor,
        writer: CheckpointWriter,
        history: History,
        activity: Activity,
        adopted: Adopted,
        saved_offset: int | None,
        digest: int = 0,
    ) -> None:
        self.writer, self.history, self.adopted = writer, history, adopted
        self.processor, self._activity = processor, activity
        self._saved_offset, self._digest = saved_offset, digest
        self._credit, self._credited_at = 0.0, time.monotonic()  # in seconds
        if replaced := processor.changes.take_replaced():
            writer.stage(replaced)
            self._saved_offset = None

    @property
    def is_saved(self) -> bool:
        has_changes = self.processor.changes or self.history.has_expired(time.time())
        return self._saved_offset == self.processor.offset and not has_changes

    def note(self, step: list[Outputs]) -> None:
        """Call this after each step of the processor, with all its outputs."""
        self.history.note(step, self.processor.streams, now := time.time())
        self._activity.note(step, now)
        for outputs in step:
            self._digest = added_to(self._digest, hashes_of(outputs))

    def is_snapshot_due(self, is_idle: bool) -> bool:
        changes = self.processor.changes
        return bool(changes.behind) if is_idle else changes.is_outweighed and self._credit > 0

    def add_credit(self, partitions: int) -> None:
        """Count the time since the last call. The worker has that many partitions."""
        passed = (now := time.monotonic()) - self._credited_at
        self._credit = min(self._credit + TIME_SHARE * passed / partitions, MOST_SAVED_SECONDS)
        self._credited_at = now

    def take_snapshot(self) -> float:
        """Stage that of the stream that has been behind for longest. Returns the seconds taken."""
        started, changes = time.monotonic(), self.processor.changes
        self.writer.stage(changes.take_snapshot(next(iter(changes.behind.values()))))
        seconds, self._saved_offset = time.monotonic() - started, None
        if self._credit > 0:  # or the worker is idle
            self._credit -= seconds
        return seconds

    def plan(self) -> Plan:
        """The processor must stand still meanwhile."""
        offset = self._saved_offset = self.processor.offset
        history = self.history.plan(self.processor.streams, time.time())
        parts = self.processor.take_changes() | history.parts | {SETTINGS: self.adopted.as_part()}
        parts[ACTIVITY] = self._activity.as_part(self._is_stored)
        return Plan(offset, parts, history, self._digest)

    def _is_stored(self, name: str) -> bool:
        return name in self.processor.streams or self.history.has_versions(name)
