"""Waiting events end to end in immutable bytes, which memory and the checkpoint share."""

import struct
from array import array
from collections.abc import Callable, Iterable
from itertools import accumulate, compress, count, pairwise
from operator import attrgetter

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from granulo.models.arrays import NONE, Flags, Ints
from granulo.pipeline.features.rows import CELL_BYTES, Row

# The id's hash, six fields of `Waiting`, and the sizes of the answers and the row that follow.
HEAD = struct.Struct("<qqqhhIqHI")
HEADS = np.dtype(
    [
        *((name, "<i8") for name in ("key", "number", "sent_at")),
        ("label", "<i2"),
        ("came_with", "<i2"),
        ("stamp", "<u4"),
        ("taught_at", "<i8"),
        ("answers", "<u2"),
        ("row", "<u4"),
    ]
)
NUMBER_AT = 8
POSITIONS = 2**16  # more entries than a segment has
FULL_BYTES = 2**18  # one chunk of a checkpoint
SMALL_BYTES = 2**15  # up to here, a stored segment is cheap enough to write again
LEAST_LIVE_SHARE = 0.6  # a lower one would cost more memory, and a higher one more writing

Key = str | int  # an event's id, or its hash once it has been packed


class Waiting(msgspec.Struct, gc=False):
    number: int  # of the event in its stream, from 1
    sent_at: int  # in milliseconds
    row: Row
    answers: bytes = b""  # empty until its batch has been through the models
    label: int = NONE  # that it holds until its wait ends, or that it was learned with
    came_with: int = NONE  # the label in its own record
    stamp: int = 0  # tells its time from others; 0 if it has none
    taught_at: int = (
        0  # the stream's events when the models were given its label; 0 if they weren't
    )


NUMBER = attrgetter("number")

Change = Callable[[Waiting], Waiting]


def hash_id(event_id: str) -> int:
    """With a million events waiting, one label in 9 × 10¹² is taken for another event's."""
    return xxh3_64_intdigest(event_id.encode()) >> 1


def stamp_of(time: float | None) -> int:
    return 0 if time is None else int(time % 4_294_967 * 1000) + 1


def pack_entry(key: int, event: Waiting) -> bytes:
    number, sent_at, row, answers, label, came_with, stamp, taught_at = astuple(event)
    sizes = len(answers), len(row)
    head = HEAD.pack(key, number, sent_at, label, came_with, stamp, taught_at, *sizes)
    return b"".join((head, answers, row))


def unpack_entry(data: bytes, start: int = 0) -> tuple[int, Waiting]:
    key, number, sent_at, *rest, answers, row = HEAD.unpack_from(data, start)
    middle = start + HEAD.size + answers
    parts = data[middle : middle + row], data[middle - answers : middle]
    return key, Waiting(number, sent_at, *parts, *rest)


class Segment:
    """An event that leaves is only marked as gone, so its neighbours are not written again."""

    def __init__(self) -> None:
        self.data = b""
        self.starts = array("I", [0])  # of each entry, and then the end
        self.live = bytearray()  # 1 for each entry that still waits
        self.count = 0  # of those
        self.labels: dict[int, int] = {}  # by position: those that came after it was packed
        self.is_stored = False
        self.are_labels_stored = True

    @classmethod
    def stored(cls, data: bytes, live_bits: bytes | None = None, labels: bytes = b"") -> "Segment":
        """With no `live_bits`, every entry is live."""
        segment, end = cls(), 0
        while end < len(data):
            *_, answers, row = HEAD.unpack_from(data, end)
            end += HEAD.size + answers + row
            segment.starts.append(end)
        entries = len(segment.starts) - 1
        live_bits = b"\xff" * ((entries + 7) // 8) if live_bits is None else live_bits
        if end > len(data) or len(live_bits) != (entries + 7) // 8 or entries > POSITIONS:
            raise ValueError("a segment of waiting events has the wrong length")
        segment.live += np.unpackbits(np.frombuffer(live_bits, np.uint8), count=entries).tobytes()
        segment.data, segment.count, segment.is_stored = data, sum(segment.live), True
        segment.labels = dict(np.frombuffer(labels, "<u2").reshape(-1, 2).tolist())
        return segment

    @classmethod
    def joined(cls, segments: Iterable["Segment"]) -> "Segment":
        whole, parts = cls(), list(segments)
        for part in parts:
            whole.starts.frombytes((np.array(part.starts[1:]) + whole.starts[-1]).tobytes())
            whole.live += part.live
        whole.data = b"".join([part.data for part in parts])
        return whole

    def label_bytes(self) -> bytes:
        return np.array(sorted(self.labels.items()), "<u2").tobytes()

    def event(self, position: int) -> tuple[int, Waiting]:
        key, event = unpack_entry(self.data, self.starts[position])
        if self.labels:
            event.label = self.labels.get(position, event.label)
        return key, event

    def live_bits(self) -> bytes:
        return np.packbits(np.frombuffer(self.live, np.uint8)).tobytes()

    @property
    def is_sparse(self) -> bool:
        return self.count < LEAST_LIVE_SHARE * len(self.live)

    @property
    def is_small(self) -> bool:
        return len(self.data) < SMALL_BYTES

    def has_room(self, size: int) -> bool:
        return (self.is_small or not self.is_stored) and len(self.data) + size <= FULL_BYTES

    def extend(self, entries: list[bytes]) -> None:
        self.starts[-1:] = array("I", accumulate(map(len, entries), initial=len(self.data)))
        self.data = b"".join([self.data, *entries])
        self.live += b"\1" * len(entries)
        self.count += len(entries)
        self.is_stored = False

    def heads(self) -> NDArray[np.void]:
        return np.frombuffer(self._of_entries(0, HEAD.size), HEADS)

    def number_at(self, position: int) -> int:
        return int(HEAD.unpack_from(self.data, self.starts[position])[1])

    def numbers(self) -> Ints:
        """Of the events that still wait. It is much quicker than `heads`."""
        at_any_byte = np.ndarray(max(len(self.data) - 7, 0), "<i8", self.data, strides=(1,))
        numbers: Ints = at_any_byte[np.array(self.starts)[np.flatnonzero(self.live)] + NUMBER_AT]
        return numbers

    def live_labels(self) -> Ints:
        late = (
            [self.labels.get(position, NONE) for position in compress(count(), self.live)]
            if self.labels
            else NONE
        )
        return np.where(np.equal(late, NONE), self.heads()["label"], late)

    def check_labels(self, classes: int) -> None:
        if ((labels := self.live_labels()) < NONE).any() or (labels >= classes).any():
            raise ValueError("an event's label is out of range")

    def answers(self) -> list[bytes]:
        """Those of each size, end to end."""
        heads = self.heads()
        if (heads["row"] % CELL_BYTES).any():
            raise ValueError("a waiting event has the wrong size")
        sizes = heads["answers"]
        return [self._of_entries(HEAD.size, size, sizes == size) for size in set(sizes.tolist())]

    def _of_entries(self, start: int, size: int, chosen: Flags | slice = slice(None)) -> bytes:
        starts = np.array(self.starts)[np.flatnonzero(self.live)[chosen]] + start
        return bytes(np.frombuffer(self.data, np.uint8)[starts[:, None] + np.arange(size)])

    def entries_with(self, change: Change) -> list[bytes]:
        events = map(self.event, compress(count(), self.live))
        return [pack_entry(key, change(event)) for key, event in events]

    def entries(self) -> list[bytes]:
        """Those that still wait, with their labels."""
        if self.labels:
            return [pack_entry(*self.event(i)) for i in compress(count(), self.live)]
        return [self.data[start:end] for start, end in compress(pairwise(self.starts), self.live)]
