"""What streams have taken since their snapshots, as a segment for each checkpoint.

A snapshot is as large as hundreds of events, so a checkpoint stores the events instead. Here they
are only bytes, which can be joined end to end: `entries.py` makes them and applies them again.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import Changed, PartName
from granulo.pipeline.storage.envelope import (
    FORMAT_VERSION,
    reading_contents,
    seal,
    unseal,
    version_of,
)

PART = "journal"
# A segment counts for this many bytes more than its entries. Every later checkpoint lists it and a
# command fetches it, so light traffic must not pile up thousands.
SEGMENT_WEIGHT = 2**13


class Piece(msgspec.Struct, array_like=True):
    """One stream's entries in one segment."""

    key: bytes | None
    entries: bytearray


class Segment(msgspec.Struct):
    """The version in its envelope is also the format of its entries."""

    settings: bytes  # that the entries were applied with, as JSON
    cleared: list[str]  # the streams whose entries in earlier segments no longer count
    tails: dict[str, Piece]


class Tail(NamedTuple):
    """All of one stream's entries since its snapshot."""

    key: bytes | None
    entries: bytes
    version: int  # of their format
    settings: bytes

    def applied_with(self) -> ProcessorSettings:
        with reading_contents():
            return ProcessorSettings.model_validate_json(self.settings)


def is_journal(name: PartName) -> bool:
    return not name[0] and name[1].startswith(PART)


class StoredJournal:
    """It holds the tails in a checkpoint's segments: of every stream, or `only` of one."""

    def __init__(self, parts: Mapping[PartName, bytes], only: str | None = None) -> None:
        self.tails: dict[str, Tail] = {}
        self.first_segments: dict[str, int] = {}  # by stream, oldest first
        self.size = 0  # as `Journal` counts it
        pieces = defaultdict[str, list[bytearray]](list)
        with reading_contents():
            numbers = [int(name[1].removeprefix(PART)) for name in parts if is_journal(name)]
            self.segments = range(min(numbers, default=0), max(numbers, default=-1) + 1)
            for number in self.segments:
                sealed = parts[_part(number)]
                segment = msgspec.msgpack.decode(unseal(sealed), type=Segment)
                form = version_of(sealed), segment.settings
                self.size += SEGMENT_WEIGHT + sum(len(p.entries) for p in segment.tails.values())
                for name in self.tails.keys() & segment.cleared:
                    del self.tails[name], self.first_segments[name], pieces[name]
                for name, piece in segment.tails.items():
                    if only in (None, name):
                        self.first_segments.setdefault(name, number)
                        self.tails[name] = Tail(piece.key, b"", *form)
                        pieces[name].append(piece.entries)
        for name, own in pieces.items():
            self.tails[name] = self.tails[name]._replace(entries=b"".join(own))

    def can_go_on_with(self, settings: ProcessorSettings) -> bool:
        """All the segments of a journal have one format, and the same settings."""
        form = FORMAT_VERSION, settings.stream_json()
        return all((tail.version, tail.settings) == form for tail in self.tails.values())


class Journal:
    """It holds the entries for the next segment, and knows which stored ones are still needed."""

    def __init__(self, settings: ProcessorSettings) -> None:
        self.size = 0  # of all that has been added, in bytes
        self._settings = settings.stream_json()
        self._segments = range(0)  # that are stored
        self._first_segments: dict[str, int] = {}
        self._pieces: dict[str, Piece] = {}  # these two are for the next segment
        self._cleared: list[str] = []

    @property
    def has_changes(self) -> bool:
        return bool(self._pieces or self._cleared)

    def follow(self, stored: StoredJournal) -> None:
        self._segments, self._first_segments = stored.segments, dict(stored.first_segments)
        self.size = stored.size

    def add(self, name: str, key: bytes | None, entries: bytes) -> int:
        """Returns the size of the stream's entries since the last checkpoint."""
        if (piece := self._pieces.get(name)) is None:
            piece = self._pieces[name] = Piece(key, bytearray())
        piece.key = key
        piece.entries += entries
        self.size += len(entries)
        return len(piece.entries)

    def clear(self, name: str) -> None:
        """Drop the entries of a stream that gets a new snapshot, or is gone."""
        self._pieces.pop(name, None)
        if self._first_segments.pop(name, None) is not None:
            self._cleared.append(name)

    def take_changes(self) -> Changed:
        """Returns a new segment, and None for those at the start that no stream needs."""
        stored, changes = self._segments, Changed()
        for name in self._pieces:
            self._first_segments.setdefault(name, stored.stop)
        first = min(self._first_segments.values(), default=stored.stop)
        if self._first_segments and self.has_changes:
            segment = Segment(self._settings, self._cleared, self._pieces)
            changes[_part(stored.stop)] = seal(msgspec.msgpack.encode(segment))
            self.size += SEGMENT_WEIGHT
        self._segments = range(first, stored.stop + len(changes))
        self._pieces, self._cleared = {}, []
        return dict.fromkeys(map(_part, range(stored.start, first))) | changes


def _part(segment: int) -> PartName:
    return "", f"{PART}{segment}"
