"""A reader's copy of a partition of the changelog, and the streams in its newest checkpoint."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.activity import ACTIVITY, Active, read_activity
from granulo.pipeline.storage.checkpoints import (
    MANIFEST,
    VERSIONS,
    Index,
    newest_index,
    part_of,
    read_blob,
    read_parts,
    snapshot_parts,
)
from granulo.pipeline.storage.entries import replay
from granulo.pipeline.storage.journal import StoredJournal, Tail, segments_among
from granulo.pipeline.storage.loading import rebuild_stream
from granulo.pipeline.storage.snapshots import MAIN
from granulo.pipeline.storage.versions import Version, read_versions
from granulo.pipeline.stream import Stream

DEFAULTS = ProcessorSettings()  # a snapshot is loaded as it was stored, whatever the settings


class StoredStream(NamedTuple):
    """One stream at one checkpoint. It never changes, so any thread may load it."""

    name: str
    partition: int
    stored_at: float  # in seconds since 1970
    checksums: Mapping[str, object]  # of its snapshot's parts, if it has a snapshot yet
    read: Callable[[str], bytes]  # one of those parts
    tail: Tail | None = None

    def load(self, needs_events: bool = True) -> Stream:
        """Unless it `needs_events`, those that wait are read only if its tail calls for them."""
        parts = self.checksums if needs_events or self.tail else [MAIN]
        snapshot = {part: self.read(part) for part in parts}
        settings = self.tail.applied_with() if self.tail else DEFAULTS
        return rebuild_stream(self.name, self.partition, snapshot, self.tail, settings, Quota(0))[0]

    def catch_up(self, stream: Stream, earlier: "StoredStream") -> bool:
        """Apply only the new entries to a stream that is as `earlier` was, if they lead here."""
        if not (self.tail and earlier.tail and self.checksums == earlier.checksums):
            return False
        if added := self.tail.after(earlier.tail):
            replay(stream, added)
        return added is not None


class Replica:
    """It holds a partition's latest record for each key: of every stream, or `only` of one.

    The rest describes the newest checkpoint among those at the last `refresh`.
    """

    def __init__(self, partition: int, only: str | None = None) -> None:
        self.partition = partition
        self.table: dict[str, bytes] = {}
        self.index: Index | None = None
        self.journal = StoredJournal(only)
        self.activity: dict[str, Active] = {}
        self.has_model: dict[str, bool] = {}  # by stream; one that was reset has only versions
        self._only = only
        self._has_news, self._written_at = True, 0.0
        self._streams: dict[str, StoredStream] = {}

    def add(self, key: str, value: bytes | None, timestamp: int) -> None:
        stream, part = part_of(key)
        if value is None:
            self.table.pop(key, None)
        elif not stream or self._only in (None, stream):
            self.table[key] = value
            if part == MANIFEST:
                self._has_news, self._written_at = True, timestamp / 1000

    def refresh(self) -> bool:
        """Returns whether a checkpoint has come. Of the journal, it reads only what is new."""
        has_news, self._has_news = self._has_news, False
        if not has_news or (index := newest_index(self.table)) is None:
            return False
        segments, before, self.index = segments_among(index.entries), self.index, index
        is_same_writer = before is not None and before.writer == index.writer
        if not (is_same_writer and segments and segments.start in self.journal.segments):
            self.journal = StoredJournal(self._only)
        self.journal.read_on(segments, lambda name: read_blob(self.table, index, name).content)
        self.activity = read_activity(read_parts(self.table, index, {ACTIVITY} & {*index.entries}))
        known = {name: (name, MAIN) in index.entries for name, _ in index.entries if name}
        known |= dict.fromkeys(self.journal.tails, True)
        self.has_model = {name: has for name, has in known.items() if self._only in (None, name)}
        return True

    def streams(self) -> dict[str, StoredStream]:
        """One that has not changed since the last call is the same object as then."""
        if index := self.index:
            parts, names = snapshot_parts(index.parts), filter(self.has_model.get, self.has_model)
            self._streams = {n: self._stream(index, n, parts.get(n, [])) for n in names}
        return self._streams

    def versions(self, name: str) -> list[Version]:
        if self.index and (name, VERSIONS) in self.index.entries:
            return read_versions(read_blob(self.table, self.index, (name, VERSIONS)).content)
        return []

    def active(self, name: str) -> Active:
        return self.activity.get(name, Active())

    def _stream(self, index: Index, name: str, parts: list[str]) -> StoredStream:
        own = {part: index.stored_as((name, part)) for part in parts}
        checksums = {part: [one.checksum for one in own[part].values()] for part in parts}
        tail, earlier = self.journal.tails.get(name), self._streams.get(name)
        if earlier and (earlier.checksums, earlier.tail) == (checksums, tail):
            return earlier
        # It keeps only its own chunks, so that a quiet stream holds on to no other's old ones.
        index = index._replace(entries={n: e for one in own.values() for n, e in one.items()})
        keys = (key for one in index.entries.items() for key in index.writer.chunk_keys(*one))
        table = {key: self.table.get(key, b"") for key in keys}

        def read(part: str) -> bytes:
            return read_blob(table, index, (name, part)).content

        return StoredStream(name, self.partition, self._written_at, checksums, read, tail)


def holders(replicas: Iterable[Replica]) -> dict[str, list[Replica]]:
    """Returns the partitions that have each stream's name, the live one first.

    A key that has moved leaves a stream behind. The live one is that which had the last event.
    """
    found = defaultdict[str, list[Replica]](list)
    for replica in replicas:
        for name in replica.has_model:
            found[name].append(replica)
    return {
        name: sorted(some, key=lambda one: (one.active(name), one.has_model[name]), reverse=True)
        for name, some in found.items()
    }
