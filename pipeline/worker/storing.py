"""What a partition's next checkpoint will write, and when its streams get new snapshots.

Where many streams are behind their snapshots, they take turns between checkpoints, as fast as the
input pays for. So writes stay in proportion to the input, and the journal to the state.
"""

import time
from typing import NamedTuple

from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.changes import FEW_STREAMS, Changed
from granulo.pipeline.storage.checkpoints import SETTINGS
from granulo.pipeline.storage.history import History
from granulo.pipeline.storage.history import Plan as HistoryPlan
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.worker.rollout import Adopted

SNAPSHOT_SHARE = 1.0  # bytes of snapshots for each byte that enters the journal
TRICKLE_BYTES = 2**15  # more in each second, so that light traffic doesn't leave them behind
MOST_SAVED_BYTES = 2**20  # of that credit, while none is needed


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
        adopted: Adopted,
        saved_offset: int | None,
    ) -> None:
        self.writer, self.history, self.adopted = writer, history, adopted
        self.processor = processor
        self._saved_offset = saved_offset
        self._credit = float(MOST_SAVED_BYTES)
        self._credited = 0, time.monotonic()  # the journal's size, and the time
        if writer.stage(processor.changes.take_replaced()):
            self._saved_offset = None

    @property
    def is_saved(self) -> bool:
        has_changes = self.processor.changes or self.history.has_expired(time.time())
        return self._saved_offset == self.processor.offset and not has_changes

    def has_snapshot_due(self, is_free: bool) -> bool:
        """With `is_free`, it needs no credit."""
        own, (size, then) = self.processor.changes, self._credited
        self._credited = own.journal.size, (now := time.monotonic())
        self._credit += SNAPSHOT_SHARE * (own.journal.size - size) + TRICKLE_BYTES * (now - then)
        if len(own.behind) <= FEW_STREAMS:
            self._credit = min(max(self._credit, 0), MOST_SAVED_BYTES)
            return False
        return is_free or self._credit > 0

    def take_snapshot(self) -> None:
        """Of the stream that has been behind for longest."""
        stream = next(iter(self.processor.changes.behind.values()))
        self.history.note_snapshot(stream, time.time())
        self._credit -= self.writer.stage(self.processor.changes.take_snapshot(stream))
        self._saved_offset = None

    def plan(self) -> Plan:
        """The processor must stand still meanwhile."""
        offset = self._saved_offset = self.processor.offset
        history = self.history.plan(self.processor.changes.due(), time.time())
        parts = self.processor.take_changes() | history.parts | {SETTINGS: self.adopted.as_part()}
        return Plan(offset, parts, history)
