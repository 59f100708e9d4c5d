"""Waiting events end to end in immutable bytes, which memory and the checkpoint share."""

import struct
from array import array
from itertools import accumulate, compress, pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from granulo.models.arrays import Flags
from granulo.pipeline.features.rows import CELL_BYTES, Row

# The id's hash, the event's number, its time, and the sizes of the answers and the row that follow.
HEAD = struct.Struct("<qqqHI")
HEADS = np.dtype([("key", "<i8"), ("when", "V16"), ("answers", "<u2"), ("row", "<u4")])
POSITIONS = 2**16  # more entries than a segment has
FULL_BYTES = 2**18  # one chunk of a checkpoint
SMALL_BYTES = 2**15  # up to here, a stored segment is cheap enough to write again
LEAST_LIVE_SHARE = 0.6  # a lower one would cost more memory, and a higher one more writing


class Waiting(msgspec.Struct, gc=False):
    number: int  # of the event in its stream, from 1
    sent_at: int  # in milliseconds
    row: Row
    answers: bytes = b""  # empty until its batch has been through the models


def hash_id(event_id: str) -> int:
    """With a million events waiting, one label in 9 × 10¹² is taken for another event's."""
    return xxh3_64_intdigest(event_id.encode()) >> 1


def pack_entry(key: int, event: Waiting) -> bytes:
    head = HEAD.pack(key, event.number, event.sent_at, len(event.answers), len(event.row))
    return head + event.answers + event.row


def unpack_entry(data: bytes, start: int = 0) -> tuple[int, Waiting]:
    key, number, sent_at, answers, row = HEAD.unpack_from(data, start)
    middle = start + HEAD.size + answers
    return key, Waiting(
        number, sent_at, data[middle : middle + row], data[middle - answers : middle]
    )


class Segment:
    """An event that leaves is only marked as gone, so its neighbours are not written again."""

    def __init__(self) -> None:
        self.data = b""
        self.starts = array("I", [0])  # of each entry, and then the end
        self.live = bytearray()  # 1 for each entry that still waits
        self.count = 0  # of those
        self.is_stored = False

    @classmethod
    def stored(cls, data: bytes, live_bits: bytes) -> "Segment":
        segment, end = cls(), 0
        while end < len(data):
            _, _, _, answers, row = HEAD.unpack_from(data, end)
            end += HEAD.size + answers + row
            segment.starts.append(end)
        entries = len(segment.starts) - 1
        if end > len(data) or len(live_bits) != (entries + 7) // 8 or entries > POSITIONS:
            raise ValueError("a segment of waiting events has the wrong length")
        segment.live += np.unpackbits(np.frombuffer(live_bits, np.uint8), count=entries).tobytes()
        segment.data, segment.count, segment.is_stored = data, sum(segment.live), True
        return segment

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

    def entries(self) -> list[bytes]:
        """Those that still wait."""
        return [self.data[start:end] for start, end in compress(pairwise(self.starts), self.live)]
