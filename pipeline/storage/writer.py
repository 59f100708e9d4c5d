"""Planning the writes of checkpoints, in the layout that `checkpoints.py` describes."""

import zlib
from collections import Counter
from collections.abc import Mapping

import orjson

from granulo.pipeline.labels.waiting import is_rows_part
from granulo.pipeline.storage.blobs import Blob
from granulo.pipeline.storage.checkpoints import (
    CHUNK_BYTES,
    INDEX,
    MANIFEST,
    NO_ENTRY,
    PATCHES,
    Checkpoint,
    Entry,
    PartName,
    Table,
    WriterId,
    Writes,
    newest_writer,
    patches_of,
)
from granulo.pipeline.storage.envelope import seal
from granulo.pipeline.storage.patches import apply_patches, make_patch

LEAST_PATCHED_BYTES = 2**14  # compressed
MOST_PATCH_SHARE = 0.5  # of a part's size; then it is written afresh


class CheckpointWriter:
    """Plans one owner's checkpoints. If a write fails, the writer must be thrown away."""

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
        self._entries: dict[PartName, Entry] = {}
        self._chunks: dict[PartName, list[bytes]] = {}
        self._opening = [] if newest_writer(table) else [self._manifest(start.offset, NO_ENTRY)]
        self.size = sum(map(_state_bytes, self._staged, self._staged.values()))  # uncompressed

    def stage(self, changes: Mapping[PartName, bytes | None]) -> int:
        """For the next checkpoint. Returns about how many bytes that adds to it."""
        return sum(self._stage(name, content or b"") for name, content in changes.items())

    def plan(self, changes: Mapping[PartName, bytes | None], offset: int) -> list[Writes]:
        """Rounds of writes. Each must be acknowledged before the next is sent."""
        self.stage(changes)
        chunks: Writes = {}
        self.written = Counter()
        for name, blob in self._staged.items():
            chunks |= self._replace(name, blob)
        index = [(*name, *entry) for name, entry in self._entries.items() if name != INDEX]
        chunks |= self._replace(INDEX, Blob.smallest(orjson.dumps(index)))

        rounds = [*self._opening, chunks, self._manifest(offset, self._entries[INDEX])]
        if deletions := dict.fromkeys(self._garbage):
            self._log_end += len(deletions)
            # Faust's recovery waits for the log's last offset, and compaction removes a deletion.
            rounds.append(deletions | self._manifest(offset, self._entries[INDEX]))
        self._staged, self._opening, self._garbage = {}, [], []
        return rounds

    def _manifest(self, offset: int, index: Entry) -> Writes:
        fields = {"offset": offset, "topic_id": self._topic_id, "index": tuple(index)}
        content = orjson.dumps(fields | {"lies_at": self._next_offset()})
        return {self.id.key(MANIFEST): seal(content)}

    def _next_offset(self) -> int:
        self._log_end += 1
        return self._log_end - 1

    def _latest(self, name: PartName) -> Blob:
        if name in self._staged:
            return self._staged[name]
        return Blob(
            b"".join(self._chunks.get(name, ())), self._entries.get(name, NO_ENTRY).inflated
        )

    def _stage(self, name: PartName, content: bytes) -> int:
        whole, patches = self._latest(name), self._latest(patches_of(name))
        # Memory shares the bytes of waiting events with the table, so they stay as they are.
        is_shared = is_rows_part(name[1])
        if content and not is_shared and len(whole.data) >= LEAST_PATCHED_BYTES:
            before = apply_patches(whole.content, patches.content)
            patches = patches.extended(make_patch(before, content))
            if len(patches.data) <= MOST_PATCH_SHARE * len(whole.data):
                self._staged[patches_of(name)] = patches
                return min(len(patches.data), CHUNK_BYTES)
        blob = self._staged[name] = Blob(content) if is_shared else Blob.smallest(content)
        self._staged[patches_of(name)] = Blob()
        self.size += _state_bytes(name, blob) - _state_bytes(name, whole)
        return len(blob.data)

    def _replace(self, name: PartName, blob: Blob) -> Writes:
        old_chunks, data = self._chunks.pop(name, []), blob.data
        old = self._entries.pop(name, NO_ENTRY)
        chunks = [data[i : i + CHUNK_BYTES] for i in range(0, len(data), CHUNK_BYTES)]
        writes: Writes = {}
        slots, offsets = "", []
        for position, chunk in enumerate(chunks):
            slot = old.slots[position : position + 1]
            if not slot or chunk != old_chunks[position]:
                slot = "b" if slot == "a" else "a"
                writes[self.id.chunk_key(name, position, slot)] = chunk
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
            self._entries[name] = Entry(slots, zlib.crc32(data), offsets, blob.inflated)
        return writes


def _state_bytes(name: PartName, blob: Blob) -> int:
    return 0 if name[1].endswith(PATCHES) else blob.size
