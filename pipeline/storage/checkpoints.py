"""How a partition's snapshots lie in a compacted key-value log, so that a crash tears none.

A checkpoint covers all the streams of a partition at one input offset. Its parts are cut into
chunks, and each chunk has two slots. A checkpoint writes changed chunks to the slots that are not
in use, and then one manifest that points to them: until that lands, the last one stands whole.

Every owner of the partition writes under keys of its own, with an epoch above all that it found.
The manifest of the highest epoch counts, and an owner deletes only keys of lower epochs, after its
own manifest has landed. So a stalled former owner can neither overwrite nor break the newest state.
A partition's first write is a manifest of nothing, so chunks without any manifest mean damage.

A writer also counts the offsets that its records should get, so that one stream can be read without
the rest. A manifest that lies where it says shows that nobody else has written meanwhile.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import msgspec
import orjson
from isal.isal_zlib import crc32

from granulo.pipeline.storage.blobs import Blob
from granulo.pipeline.storage.envelope import UnreadableStateError, reading_contents, seal, unseal
from granulo.pipeline.storage.migrations import patches_of_2

PartName = tuple[str, str]  # a stream, and a part of its snapshot

CHUNK_BYTES = 256 * 1024
INDEX: PartName = ("", "index")  # no stream has an empty name
ORIGINS: PartName = ("", "origins")
UPLOADS: PartName = ("", "uploads")
STRAYS: PartName = ("", "strays")
FORGOTTEN: PartName = ("", "forgotten")
SETTINGS: PartName = ("", "settings")
BASIS: PartName = ("", "basis")
VERSIONS = "versions"  # the part that lists a stream's history, and may outlive it
MANIFEST = "manifest"

Table = Mapping[str, bytes]
Writes = dict[str, bytes | None]  # None deletes
Changed = dict[PartName, bytes | None]  # None for a part that is gone


class Sealed(msgspec.Struct):
    """It is stored as a part of its own."""

    @classmethod
    def read(cls, part: bytes) -> Self:
        with reading_contents():
            return msgspec.msgpack.decode(unseal(part), type=cls)

    def as_part(self) -> bytes:
        return seal(msgspec.msgpack.encode(self))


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

    def chunk_keys(self, name: PartName, entry: "Entry") -> list[str]:
        return [self.chunk_key(name, position, slot) for position, slot in enumerate(entry.slots)]


class Entry(NamedTuple):
    slots: str  # "a" or "b" for each chunk
    checksum: int
    offsets: Sequence[int] = ()  # of each chunk in the log, if nobody else wrote to it
    inflated: int = 0  # as in `Blob`


NO_ENTRY = Entry("", 0)


class Parts(Mapping[PartName, bytes]):
    """Each is decompressed when it is asked for, so that few are in memory at once."""

    def __init__(self, blobs: dict[PartName, Blob]) -> None:
        self.blobs = blobs

    def __getitem__(self, name: PartName) -> bytes:
        return self.blobs[name].content

    def __contains__(self, name: object) -> bool:
        return name in self.blobs

    def __iter__(self) -> Iterator[PartName]:
        return iter(self.blobs)

    def __len__(self) -> int:
        return len(self.blobs)


class Checkpoint(NamedTuple):
    offset: int  # of the next input record
    topic_id: str  # of the input, since offsets mean nothing in another topic of the same name
    parts: Parts
    digest: int = 0  # of all the outputs so far, as in `agreement.py`


class Manifest(NamedTuple):
    offset: int
    topic_id: str
    of_index: Entry
    lies_at: int | None  # its own offset, if nobody else wrote to the log
    digest: int
    basis: int  # that part's checksum


class Index(NamedTuple):
    """What a checkpoint holds, without the contents."""

    writer: WriterId
    offset: int
    topic_id: str
    entries: dict[PartName, Entry]
    digest: int

    @property
    def parts(self) -> list[PartName]:
        return [name for name in self.entries if not name[1].endswith(patches_of_2.SUFFIX)]

    def stored_as(self, name: PartName) -> dict[PartName, Entry]:
        """Returns the part's entry, and then that of any patches that format 2 gave it."""
        patches = name[0], name[1] + patches_of_2.SUFFIX
        return {n: self.entries[n] for n in (name, patches) if n in self.entries}


def part_of(key: str) -> PartName:
    """Returns the part that a chunk's key is for, or for a manifest's, `("", MANIFEST)`."""
    WriterId.of(key)
    part, *rest = key.split("/", 5)[3:]
    return rest[-1] if rest else "", part


def snapshot_parts(parts: Iterable[PartName]) -> dict[str, list[str]]:
    """Returns the names of each stream's."""
    names: dict[str, list[str]] = {}
    for stream, part in parts:
        if stream and part != VERSIONS:
            names.setdefault(stream, []).append(part)
    return names


def newest_writer(table: Table) -> WriterId | None:
    writers = {WriterId.of(key) for key in table}
    return max((writer for writer in writers if writer.key(MANIFEST) in table), default=None)


def newest_index(table: Table) -> Index | None:
    if writer := newest_writer(table):
        return read_index(table, writer)
    # An index alone holds nothing that was learned.
    if chunks := [key for key in table if part_of(key) != INDEX]:
        raise UnreadableStateError(f"it has chunks, such as {chunks[0]!r}, but no manifest")
    return None


def load_checkpoint(table: Table) -> Checkpoint | None:
    """Returns the newest checkpoint among one partition's keys."""
    if (index := newest_index(table)) is None:
        return None
    parts = read_parts(table, index, index.parts)
    return Checkpoint(index.offset, index.topic_id, parts, index.digest)


def read_manifest(content: bytes) -> Manifest:
    with reading_contents():
        fields = orjson.loads(unseal(content))
        index = Entry(*fields["index"])
        later = fields.get("lies_at"), fields.get("digest", 0), fields.get("basis", 0)
        return Manifest(fields["offset"], fields["topic_id"], index, *later)


def read_index(table: Table, writer: WriterId) -> Index:
    manifest = read_manifest(table[writer.key(MANIFEST)])
    with reading_contents():
        listed = orjson.loads(_joined(table, writer, INDEX, manifest.of_index).content or b"[]")
        entries = {(stream, part): Entry(*entry) for stream, part, *entry in listed}
        if any((s, part.removesuffix(patches_of_2.SUFFIX)) not in entries for s, part in entries):
            raise ValueError("it has patches for a part that is missing")
        return Index(writer, manifest.offset, manifest.topic_id, entries, manifest.digest)


def read_parts(table: Table, index: Index, names: Iterable[PartName]) -> Parts:
    return Parts({name: read_blob(table, index, name) for name in names})


def read_blob(table: Table, index: Index, name: PartName) -> Blob:
    with reading_contents():
        blob, *patches = (_joined(table, index.writer, *n) for n in index.stored_as(name).items())
        if patches:
            return Blob.smallest(patches_of_2.patched(blob.content, patches[0].content))
        return blob


def _joined(table: Table, writer: WriterId, name: PartName, entry: Entry) -> Blob:
    keys = writer.chunk_keys(name, entry)
    data = b"".join([table.get(key, b"") for key in keys])
    if crc32(data) != entry.checksum:
        raise UnreadableStateError(f"the chunks under {keys[0]!r} are missing or damaged")
    return Blob(data, entry.inflated)
