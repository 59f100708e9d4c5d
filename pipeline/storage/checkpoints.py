"""How a partition's snapshots lie in a compacted key-value log, so that a crash tears none.

A checkpoint covers all the streams of a partition at one input offset. Snapshots are cut into
chunks, and each chunk has two slots. A checkpoint writes changed chunks to the slots that are not
in use, and then one manifest that points to them: until that lands, the last one stands whole.

Every owner of the partition writes under keys of its own, with an epoch above all that it found.
The manifest of the highest epoch counts, and an owner deletes only keys of lower epochs, after its
own manifest has landed. So a stalled former owner can neither overwrite nor break the newest state.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import orjson

from granulo.pipeline.processor import PartName
from granulo.pipeline.storage.envelope import UnreadableStateError, seal, unseal

CHUNK_BYTES = 256 * 1024
INDEX: PartName = ("", "index")  # no stream has an empty name
MANIFEST = "manifest"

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


class Checkpoint(NamedTuple):
    offset: int  # of the next input record
    topic_id: str  # of the input, since offsets mean nothing in another topic of the same name
    parts: dict[PartName, bytes]


def newest_owner(table: Table) -> WriterId | None:
    owners = [WriterId.of(key) for key in table]
    return max((owner for owner in owners if owner.key(MANIFEST) in table), default=None)


def load_checkpoint(table: Table) -> Checkpoint | None:
    """The newest checkpoint among one partition's keys."""
    owner = newest_owner(table)
    if owner is None:
        return None
    manifest = orjson.loads(unseal(table[owner.key(MANIFEST)]))
    index = orjson.loads(_joined(table, owner, INDEX, Entry(*manifest["index"])))
    parts = {
        (stream, part): _joined(table, owner, (stream, part), Entry(*entry))
        for stream, part, *entry in index
    }
    return Checkpoint(manifest["offset"], manifest["topic_id"], parts)


def _joined(table: Table, owner: WriterId, name: PartName, entry: Entry) -> bytes:
    keys = [owner.chunk_key(name, position, slot) for position, slot in enumerate(entry.slots)]
    content = b"".join(table.get(key, b"") for key in keys)
    if zlib.crc32(content) != entry.checksum:
        raise UnreadableStateError(f"the chunks under {keys[0]!r} are missing or damaged")
    return content


class CheckpointWriter:
    """Plans one owner's checkpoints. If a write fails, the writer must be thrown away."""

    def __init__(self, partition: int, token: str, table: Table, loaded: Checkpoint | None) -> None:
        epoch = max((WriterId.of(key).epoch for key in table), default=0) + 1
        self.owner = WriterId(partition, epoch, token)
        self._inherited = loaded.parts if loaded else {}  # to be written again under our keys
        self.size = sum(map(len, self._inherited.values()))  # of the whole state, in bytes
        self._garbage = list(table)
        self._entries: dict[PartName, Entry] = {}
        self._chunks: dict[PartName, list[bytes]] = {}

    def plan(
        self, changes: Mapping[PartName, bytes | None], offset: int, topic_id: str
    ) -> list[Writes]:
        """Rounds of writes. Each must be acknowledged before the next is sent."""
        chunks: Writes = {}
        for name, content in {**self._inherited, **changes}.items():
            chunks |= self._replace(name, content or b"")
        self._inherited = {}
        index = [(*name, *entry) for name, entry in self._entries.items() if name != INDEX]
        chunks |= self._replace(INDEX, orjson.dumps(index))
        self.size = sum(len(chunk) for part in self._chunks.values() for chunk in part)

        fields = {"offset": offset, "topic_id": topic_id, "index": tuple(self._entries[INDEX])}
        manifest: Writes = {self.owner.key(MANIFEST): seal(orjson.dumps(fields))}
        garbage, self._garbage = dict.fromkeys(self._garbage), []
        # Faust's recovery waits for the log's last offset, and compaction removes a deletion.
        return [chunks, manifest, garbage | manifest] if garbage else [chunks, manifest]

    def _replace(self, name: PartName, content: bytes) -> Writes:
        old_chunks = self._chunks.pop(name, [])
        old_slots = self._entries.pop(name, Entry("", 0)).slots
        chunks = [content[i : i + CHUNK_BYTES] for i in range(0, len(content), CHUNK_BYTES)]
        writes: Writes = {}
        slots = ""
        for position, chunk in enumerate(chunks):
            slot = old_slots[position : position + 1]
            if not slot or chunk != old_chunks[position]:
                slot = "b" if slot == "a" else "a"
                writes[self.owner.chunk_key(name, position, slot)] = chunk
            else:
                chunks[position] = old_chunks[position]  # the table holds this copy already
            slots += slot
        self._garbage += [
            self.owner.chunk_key(name, position, slot)
            for position in range(len(chunks), len(old_chunks))
            for slot in "ab"
        ]
        if chunks:
            self._chunks[name] = chunks
            self._entries[name] = Entry(slots, zlib.crc32(content))
        return writes
