"""How a partition's snapshots lie in a compacted key-value log, so that a crash tears none.

A checkpoint covers all the streams of a partition at one input offset. Snapshots are cut into
chunks, and each chunk has two slots. A checkpoint writes changed chunks to the slots that are not
in use, and then one manifest that points to them: until that lands, the last one stands whole.
A large part that has changed in only a few places stays as it is, and gets a part of patches.

Every owner of the partition writes under keys of its own, with an epoch above all that it found.
The manifest of the highest epoch counts, and an owner deletes only keys of lower epochs, after its
own manifest has landed. So a stalled former owner can neither overwrite nor break the newest state.
A partition's first write is a manifest of nothing, so chunks without any manifest mean damage.

A writer also counts the offsets that its records should get, so that one stream can be read without
the rest. A manifest that lies where it says shows that nobody else has written meanwhile.
"""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from granulo.pipeline.storage.envelope import UnreadableStateError, reading_contents, seal, unseal
from granulo.pipeline.storage.patches import apply_patches, make_patch

PartName = tuple[str, str]  # a stream, and a part of its snapshot

CHUNK_BYTES = 256 * 1024
INDEX: PartName = ("", "index")  # no stream has an empty name
ORIGINS: PartName = ("", "origins")
UPLOADS: PartName = ("", "uploads")
SETTINGS: PartName = ("", "settings")
VERSIONS = "versions"  # the part that lists a stream's history, and may outlive it
MANIFEST = "manifest"
PATCHES = ".patches"  # after a part's name
LEAST_PATCHED_BYTES = 2**16
MOST_PATCH_SHARE = 0.5  # of a part's size; then it is written afresh

Table = Mapping[str, bytes]
Writes = dict[str, bytes | None]  # None deletes


class WriterId(NamedTuple):
    partition: int
    epoch: int
    token: str  # two owners can pick the same epoch, if neither has written yet

    @classmethod
    def of(cls, key: str) -> "WriterId":
        try:
            partition, epoch, token, _ = key.split("/", 3)
            return cls(int(partition), int(epoch), token)
        except ValueError:
            raise UnreadableStateError("it holds a key that is not Granulo's") from None

    def key(self, name: str) -> str:
        return f"{self.partition}/{self.epoch}/{self.token}/{name}"

    def chunk_key(self, name: PartName, position: int, slot: str) -> str:
        stream, part = name
        return self.key(f"{part}/{position}{slot}/{stream}")


class Entry(NamedTuple):
    slots: str  # "a" or "b" for each chunk
    checksum: int
    offsets: Sequence[int] = ()  # of each chunk in the log, if nobody else wrote to it


NO_ENTRY = Entry("", 0)


class Checkpoint(NamedTuple):
    offset: int  # of the next input record
    topic_id: str  # of the input, since offsets mean nothing in another topic of the same name
    parts: dict[PartName, bytes]


class Manifest(NamedTuple):
    offset: int
    topic_id: str
    of_index: Entry
    lies_at: int | None  # its own offset, if nobody else wrote to the log


class Index(NamedTuple):
    """What a checkpoint holds, without the contents."""

    writer: WriterId
    offset: int
    topic_id: str
    entries: dict[PartName, Entry]


def by_stream(parts: Mapping[PartName, bytes]) -> dict[str, dict[str, bytes]]:
    snapshots: dict[str, dict[str, bytes]] = {}
    for (stream, part), content in parts.items():
        if stream and part != VERSIONS:
            snapshots.setdefault(stream, {})[part] = content
    return snapshots


def newest_writer(table: Table) -> WriterId | None:
    writers = {WriterId.of(key) for key in table}
    return max((writer for writer in writers if writer.key(MANIFEST) in table), default=None)


def load_checkpoint(table: Table) -> Checkpoint | None:
    """The newest checkpoint among one partition's keys."""
    writer = newest_writer(table)
    if writer is None:
        # An index alone holds nothing that was learned.
        if chunks := [key for key in table if key.split("/", 5)[3] != INDEX[1]]:
            raise UnreadableStateError(f"it has chunks, such as {chunks[0]!r}, but no manifest")
        return None
    index = read_index(table, writer)
    names = [name for name in index.entries if not name[1].endswith(PATCHES)]
    parts = {name: read_part(table, index, name) for name in names}
    return Checkpoint(index.offset, index.topic_id, parts)


def read_manifest(content: bytes) -> Manifest:
    with reading_contents():
        fields = orjson.loads(unseal(content))
        index = Entry(*fields["index"])
        return Manifest(fields["offset"], fields["topic_id"], index, fields.get("lies_at"))


def read_index(table: Table, writer: WriterId) -> Index:
    manifest = read_manifest(table[writer.key(MANIFEST)])
    with reading_contents():
        listed = orjson.loads(_joined(table, writer, INDEX, manifest.of_index) or b"[]")
        entries = {(stream, part): Entry(*entry) for stream, part, *entry in listed}
        if any((stream, part.removesuffix(PATCHES)) not in entries for stream, part in entries):
            raise ValueError("it has patches for a part that is missing")
        return Index(writer, manifest.offset, manifest.topic_id, entries)


def read_part(table: Table, index: Index, name: PartName) -> bytes:
    """With its patches applied."""
    patches = name[0], name[1] + PATCHES
    with reading_contents():
        content = _joined(table, index.writer, name, index.entries[name])
        if patches not in index.entries:
            return content
        return apply_patches(content, _joined(table, index.writer, patches, index.entries[patches]))


def _joined(table: Table, writer: WriterId, name: PartName, entry: Entry) -> bytes:
    keys = [writer.chunk_key(name, position, slot) for position, slot in enumerate(entry.slots)]
    content = b"".join(table.get(key, b"") for key in keys)
    if zlib.crc32(content) != entry.checksum:
        raise UnreadableStateError(f"the chunks under {keys[0]!r} are missing or damaged")
    return content


class CheckpointWriter:
    """Plans one owner's checkpoints. If a write fails, the writer must be thrown away."""

    def __init__(
        self, partition: int, token: str, table: Table, start: Checkpoint, log_end: int = 0
    ) -> None:
        """`start` is what the table holds, or else an empty checkpoint at the first offset."""
        epoch = max((WriterId.of(key).epoch for key in table), default=0) + 1
        self.id = WriterId(partition, epoch, token)
        self.size = sum(map(len, start.parts.values()))  # of the whole state, in bytes
        self.written: Counter[str] = Counter()  # bytes by stream, in the last plan
        self._topic_id = start.topic_id
        self._log_end = log_end
        self._inherited = start.parts  # to be written again under our keys
        self._garbage = list(table)
        self._entries: dict[PartName, Entry] = {}
        self._chunks: dict[PartName, list[bytes]] = {}
        self._opening = [] if newest_writer(table) else [self._manifest(start.offset, NO_ENTRY)]

    def plan(self, changes: Mapping[PartName, bytes | None], offset: int) -> list[Writes]:
        """Rounds of writes. Each must be acknowledged before the next is sent."""
        chunks: Writes = {}
        self.written = Counter()
        for name, content in {**self._inherited, **changes}.items():
            chunks |= self._update(name, content or b"")
        index = [(*name, *entry) for name, entry in self._entries.items() if name != INDEX]
        chunks |= self._replace(INDEX, orjson.dumps(index))
        self.size = sum(len(chunk) for part in self._chunks.values() for chunk in part)

        rounds = [*self._opening, chunks, self._manifest(offset, self._entries[INDEX])]
        if deletions := dict.fromkeys(self._garbage):
            self._log_end += len(deletions)
            # Faust's recovery waits for the log's last offset, and compaction removes a deletion.
            rounds.append(deletions | self._manifest(offset, self._entries[INDEX]))
        self._inherited, self._opening, self._garbage = {}, [], []
        return rounds

    def _manifest(self, offset: int, index: Entry) -> Writes:
        fields = {"offset": offset, "topic_id": self._topic_id, "index": tuple(index)}
        content = orjson.dumps(fields | {"lies_at": self._next_offset()})
        return {self.id.key(MANIFEST): seal(content)}

    def _next_offset(self) -> int:
        self._log_end += 1
        return self._log_end - 1

    def _update(self, name: PartName, content: bytes) -> Writes:
        patches_name = name[0], name[1] + PATCHES
        if len(content) >= LEAST_PATCHED_BYTES and name in self._chunks:
            whole, patches = (b"".join(self._chunks.get(n, ())) for n in (name, patches_name))
            patches += make_patch(apply_patches(whole, patches), content)
            if len(patches) <= MOST_PATCH_SHARE * len(content):
                return self._replace(patches_name, patches)
        return self._replace(name, content) | self._replace(patches_name, b"")

    def _replace(self, name: PartName, content: bytes) -> Writes:
        old_chunks = self._chunks.pop(name, [])
        old_slots, _, old_offsets = self._entries.pop(name, NO_ENTRY)
        chunks = [content[i : i + CHUNK_BYTES] for i in range(0, len(content), CHUNK_BYTES)]
        writes: Writes = {}
        slots, offsets = "", []
        for position, chunk in enumerate(chunks):
            slot = old_slots[position : position + 1]
            if not slot or chunk != old_chunks[position]:
                slot = "b" if slot == "a" else "a"
                writes[self.id.chunk_key(name, position, slot)] = chunk
                offsets.append(self._next_offset())
                self.written[name[0]] += len(chunk)
            else:
                chunks[position] = old_chunks[position]  # the table holds this copy already
                offsets.append(old_offsets[position])
            slots += slot
        self._garbage += [
            self.id.chunk_key(name, position, slot)
            for position in range(len(chunks), len(old_chunks))
            for slot in "ab"
        ]
        if chunks:
            self._chunks[name] = chunks
            self._entries[name] = Entry(slots, zlib.crc32(content), offsets)
        return writes
