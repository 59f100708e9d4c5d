"""Planning the writes of checkpoints, in the layout that `checkpoints.py` describes."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import orjson
from isal.isal_zlib import crc32

from granulo.pipeline.storage.blobs import Blob
from granulo.pipeline.storage.checkpoints import (
    BASIS,
    CHUNK_BYTES,
    FORGOTTEN,
    INDEX,
    MANIFEST,
    NO_ENTRY,
    Checkpoint,
    Entry,
    PartName,
    Table,
    WriterId,
    Writes,
    newest_writer,
)
from granulo.pipeline.storage.envelope import seal


class Rounds(NamedTuple):
    """One checkpoint's writes. Each round must be acknowledged before the next is sent."""

    opening: Writes  # a manifest of nothing, if the partition has never had one
    chunks: Writes
    manifest: Writes
    deletions: Writes


class CheckpointWriter:
    """It plans one owner's checkpoints. If a write fails, the writer must be thrown away."""

    def __init__(
        self, partition: int, token: str, table: Table, start: Checkpoint, log_end: int = 0
    ) -> None:
        """`start` is what the table holds, or else an empty checkpoint at the first offset."""
        epoch = max((WriterId.of(key).epoch for key in table), default=0) + 1
        self.id = WriterId(partition, epoch, token)
        self.written: Counter[str] = Counter()  # bytes by stream, in the last plan
        self._topic_id = start.topic_id
        self._log_end = log_end
        self._staged = dict(start.parts.blobs)  # they are written again under our keys
        self._garbage = list(table)
        self._unused: set[str] = set()  # the keys of slots that still hold an earlier chunk
        self._entries: dict[PartName, Entry] = {}
        self._chunks: dict[PartName, list[bytes]] = {}
        self._opening = {} if newest_writer(table) else self._manifest(start.offset, 0)
        self._sizes = {name: blob.size for name, blob in self._staged.items()}
        self.size = sum(self._sizes.values())  # of the state, before compression

    def stage(self, changes: Mapping[PartName, bytes | None]) -> None:
        """Compress these parts, and hold them for the next checkpoint."""
        for name, content in changes.items():
            blob = self._staged[name] = Blob.smallest(content or b"")
            self.size += blob.size - self._sizes.pop(name, 0)
            if content:
                self._sizes[name] = blob.size

    def plan(
        self, changes: Mapping[PartName, bytes | None], offset: int, digest: int = 0
    ) -> Rounds:
        self.stage(changes)
        chunks: Writes = {}
        self.written = Counter()
        for name, blob in self._staged.items():
            chunks |= self._replace(name, blob)
        index = [(*name, *entry) for name, entry in self._entries.items() if name != INDEX]
        chunks |= self._replace(INDEX, Blob.smallest(orjson.dumps(index)))

        if FORGOTTEN in self._staged:  # compaction would keep those for ever
            self._garbage += sorted(self._unused)
        manifest = self._manifest(offset, digest)
        deletions: Writes = dict.fromkeys(self._garbage)
        if deletions:
            self._log_end += len(deletions)
            # Faust's recovery waits for the log's last offset, and compaction removes a deletion.
            deletions |= self._manifest(offset, digest)
        rounds = Rounds(self._opening, chunks, manifest, deletions)
        self._unused -= deletions.keys()
        self._staged, self._opening, self._garbage = {}, {}, []
        return rounds

    def _manifest(self, offset: int, digest: int) -> Writes:
        index, basis = (self._entries.get(name, NO_ENTRY) for name in (INDEX, BASIS))
        fields = {"offset": offset, "topic_id": self._topic_id, "index": tuple(index)}
        fields |= {"lies_at": self._next_offset(), "digest": digest, "basis": basis.checksum}
        return {self.id.key(MANIFEST): seal(orjson.dumps(fields))}

    def _next_offset(self) -> int:
        self._log_end += 1
        return self._log_end - 1

    def _replace(self, name: PartName, blob: Blob) -> Writes:
        old_chunks, data = self._chunks.pop(name, []), blob.data
        old = self._entries.pop(name, NO_ENTRY)
        chunks = [data[i : i + CHUNK_BYTES] for i in range(0, len(data), CHUNK_BYTES)]
        writes: Writes = {}
        slots, offsets = "", []
        for position, chunk in enumerate(chunks):
            slot = old.slots[position : position + 1]
            if not slot or chunk != old_chunks[position]:
                self._unused.update([self.id.chunk_key(name, position, slot)] if slot else ())
                slot = "b" if slot == "a" else "a"
                writes[key := self.id.chunk_key(name, position, slot)] = chunk
                self._unused.discard(key)
                offsets.append(self._next_offset())
                self.written[name[0]] += len(chunk)
            else:
                chunks[position] = old_chunks[position]  # the table holds this copy already
                offsets.append(old.offsets[position])
            slots += slot
        self._garbage += [
            self.id.chunk_key(name, position, slot)
            for position in range(len(chunks), len(old_chunks))
            for slot in "ab"
        ]
        if chunks:
            self._chunks[name] = chunks
            self._entries[name] = Entry(slots, crc32(data), offsets, blob.inflated)
        return writes
