"""What a partition has that its last checkpoint lacks, and whether that goes in a snapshot."""

import math
from collections.abc import Mapping

from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import PartName
from granulo.pipeline.storage.journal import Journal, StoredJournal
from granulo.pipeline.storage.snapshots import changed_parts, part_names
from granulo.pipeline.stream import Stream

FEW_STREAMS = 16
MOST_TAIL_BYTES = 2**20  # of one stream in one segment; a snapshot is cheaper than more

Changed = dict[PartName, bytes | None]  # None for a part that is gone


class Changes:
    def __init__(self, settings: ProcessorSettings, keeps_journal: bool) -> None:
        self.journal = Journal(settings)
        self.behind: dict[str, Stream] = {}  # those with a snapshot out of date, the oldest first
        self._most_snapshots = FEW_STREAMS if keeps_journal else math.inf
        self._edited: dict[str, Stream] = {}  # of those, the ones that the journal falls short of
        self._replaced: Changed = {}

    def __bool__(self) -> bool:
        return bool(self.due() or self._replaced or self.journal.has_changes)

    @property
    def has_many(self) -> bool:
        """Whether too many are behind for a checkpoint to take all their snapshots."""
        return len(self.behind) > self._most_snapshots

    def follow(self, stored: StoredJournal, streams: Mapping[str, Stream]) -> None:
        """Go on from a checkpoint, whose streams have been loaded."""
        self.journal.follow(stored)
        self.behind = {name: streams[name] for name in stored.first_segments} | self.behind

    def note_record(self, stream: Stream, timestamp: int, item: Event | Label | None) -> None:
        """As in the journal's entries."""
        if stream.name not in self._edited:
            self.behind[stream.name] = stream
            if not self.has_many or self.journal.add(stream, timestamp, item) > MOST_TAIL_BYTES:
                self.note_edit(stream)

    def note_edit(self, stream: Stream) -> None:
        """Any other change."""
        self.behind[stream.name] = self._edited[stream.name] = stream

    def note_removal(self, stream: Stream) -> None:
        self._forget(stream.name)
        self._replaced |= {(stream.name, part): None for part in part_names(stream)}

    def replace(self, parts: Mapping[PartName, bytes | None]) -> None:
        self._replaced |= parts

    def due(self) -> dict[str, Stream]:
        """The streams whose snapshots `take` would give."""
        return self._edited if self.has_many else self.behind

    def take_snapshot(self, stream: Stream) -> Changed:
        """With any replaced parts, which must not overwrite it later."""
        self._forget(stream.name)
        own = {(stream.name, part): content for part, content in changed_parts(stream).items()}
        return self.take_replaced() | own

    def take_replaced(self) -> Changed:
        replaced, self._replaced = self._replaced, {}
        return replaced

    def take(self) -> Changed:
        changed = self.take_replaced()
        for stream in list(self.due().values()):
            changed |= self.take_snapshot(stream)
        return changed | self.journal.take_changes()

    def _forget(self, name: str) -> None:
        self.behind.pop(name, None)
        self._edited.pop(name, None)
        self.journal.clear(name)
