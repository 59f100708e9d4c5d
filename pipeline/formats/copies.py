"""How a copy in the events topic says where it came from, so that a repeat can be dropped.

A forwarder writes an unbroken run from a committed offset, even one that wakes after a takeover. So
first copies arrive in order, and one that is not above the highest so far has been applied.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from granulo.models.arrays import Bytes, Flags, Ints
from granulo.models.runtime.buffers import ask, copy_bytes
from granulo.models.runtime.kernel import brief_entry, checked
from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.formats.framing import SCHEMA_HEADERS
from granulo.pipeline.inputs.records import (
    DEAD_LETTER_VALUE_BYTES,
    NO_SOURCE,
    Record,
    Records,
    Table,
)
from granulo.pipeline.inputs.wire import (
    PASSED_HEADER_BYTES,
    TRACING,
    VARINT_BYTES,
    HeaderNames,
    as_field,
    pass_headers,
    read_field,
    read_number,
    write_number,
    write_varint,
)

ORIGIN_HEADER = "granulo-origin"
ORIGIN_NAME = np.frombuffer(as_field(ORIGIN_HEADER.encode()), np.uint8)
# Flags, the offset, the timestamp, and the size of the origin that follows. Then comes the key.
HEAD = struct.Struct("<BqqH")
HEAD_BYTES, OFFSET_TOP, TIMESTAMP_TOP, SIZE_TOP = HEAD.size, 8, 16, 18  # each one's highest byte
IS_LABEL, HAS_KEY, IS_CUT = 1, 2, 4
SIZE_HEADER, SIZE = "granulo-size", struct.Struct("<I")  # of the whole value, where it is cut
SIZE_HEADERS = HeaderNames(SIZE_HEADER)
MOST_VALUE_BYTES = 1_000_000  # more than a request takes, so a copy of that many is cut
KEPT_KEY_BYTES = 40_001  # more than any limits.text_length lets in, so a cut key is refused
MOST_ORIGINS, MOST_ORIGIN_BYTES = 100_000, 300

ANSWER = struct.Struct("=qqq")  # an origin's number, and its highest offset and timestamp so far
TAKEN, REPEATED, BROKEN, CUT = range(4)
REFUSALS = {
    BROKEN: (Cause.MALFORMED, f"its header {ORIGIN_HEADER} is broken"),
    CUT: (Cause.OVER_LIMIT, "the record's bytes are too many to copy into the events topic"),
}


def origin_name(topic: str, partition: int, topic_id: str) -> bytes:
    """With the id, since a topic that is made again counts from 0."""
    return f"{topic}/{partition}/{topic_id}".encode()


def wrap(records: Records, topic_ids: Mapping[str, str], keys: Sequence[bytes | None]) -> Records:
    """Make the copies of records that have their sources, under these keys."""
    origins = [origin_name(topic, number, topic_ids[topic]) for topic, number in records.sources]
    names, table = [*origins, *keys], records.table.copy()
    sizes = np.array([-1 if name is None else len(name) for name in names], np.int64)
    text = np.frombuffer(b"".join(filter(None, names)), np.uint8)
    starts = (lengths := sizes.clip(0)).cumsum() - lengths
    each = len(ORIGIN_NAME) + VARINT_BYTES + HEAD_BYTES + max(map(len, origins), default=0)
    room = int((table["key_size"] + table["headers_size"]).sum()) + (each + 2) * len(table)
    data = np.concatenate([text, records.data, np.empty(room, np.uint8)])
    _wrap(data, table, starts, sizes, len(data) - room, len(text), *PASSED)
    return Records(data, table)


PASSED = SCHEMA_HEADERS.address, TRACING.address


@brief_entry
def _wrap(
    data: Bytes,
    table: Table,
    starts: Ints,
    sizes: Ints,
    at: int,
    shift: int,
    ids: int,
    tracing: int,
) -> None:
    """The spans are the origins and then the keys. The records' bytes lie `shift` further on."""
    for position, row in enumerate(table, len(starts) - len(table)):
        origin, origin_size = starts[row.source], sizes[row.source]
        key, key_size = row.key + shift, row.key_size
        given, kept = (row.headers + shift, row.header_count), min(max(key_size, 0), KEPT_KEY_BYTES)
        row.headers, at = at, _write_name(data, at)
        head = write_varint(data, at, HEAD_BYTES + origin_size + kept)
        write_number(data, head, 1, -1, IS_LABEL * row.is_label | HAS_KEY * (key_size >= 0))
        write_number(data, head + OFFSET_TOP, 8, -1, row.source_offset)
        write_number(data, head + TIMESTAMP_TOP, 8, -1, row.timestamp)
        write_number(data, head + SIZE_TOP, 2, -1, origin_size)
        at = copy_bytes(data, head + HEAD_BYTES, data, origin, origin + origin_size)
        row.headers_size = copy_bytes(data, at, data, key, key + kept) - row.headers
        row.header_count, room = 1, PASSED_HEADER_BYTES
        for chosen in (ids, tracing):
            room = pass_headers(data, given, chosen, data, row, room)
        at, row.value, row.source = row.headers + row.headers_size, row.value + shift, NO_SOURCE
        row.key = row.stream_key = starts[position]
        row.key_size = row.stream_key_size = sizes[position]


@checked
def _write_name(out: Bytes, at: int) -> int:
    for place, byte in enumerate(ORIGIN_NAME):
        out[at + place] = byte
    return at + len(ORIGIN_NAME)


def shortened_copy(copy: Record) -> Record | None:
    """For one that the events topic refuses. Its tracing headers go first, and then it is cut."""
    if len(untraced := [h for h in copy.headers if not TRACING.matches(h[0])]) < len(copy.headers):
        return replace(copy, headers=untraced)
    key, value, content = copy.key, copy.value or b"", copy.headers[0][1]
    size = dict(copy.headers).get(SIZE_HEADER) or SIZE.pack(len(value))
    key_at = HEAD.size + HEAD.unpack_from(content)[-1]
    if len(content) - key_at > len(value):
        content, key = content[: (key_at + len(content)) // 2], key and key[: len(key) // 2]
    else:
        is_long = len(value) > DEAD_LETTER_VALUE_BYTES
        value = value[: DEAD_LETTER_VALUE_BYTES if is_long else len(value) // 2]
    headers = [(ORIGIN_HEADER, bytes([content[0] | IS_CUT]) + content[1:]), (SIZE_HEADER, size)]
    cut = replace(copy, key=key, value=value, headers=headers)
    return None if cut == copy else cut


class Opened(NamedTuple):
    """A batch whose copies are as they were in their own topics."""

    records: Records
    is_dropped: Flags  # as a repeat, or as refused
    refusals: dict[int, RefusedError]  # by position
    origins: Sequence[bytes] = ()  # of the records' `sources`
    reached: Ints = np.empty((0, 2), np.int64)  # by each record's origin, once that is applied


class _Numbering(dict[bytes, bytes]):
    """Gives each origin of one batch its `ANSWER`, or nothing if no forwarder would name it."""

    def __init__(self, reached: Mapping[bytes, tuple[int, int]]) -> None:
        self.sources: list[tuple[str, int]] = []
        self._reached, self._room = reached, MOST_ORIGINS - len(reached)

    def __missing__(self, origin: bytes) -> bytes:
        is_new = origin not in self._reached
        try:
            topic, partition, _ = origin.decode().split("/")
            if len(origin) > MOST_ORIGIN_BYTES or (is_new and self._room <= 0):
                return b""
            self.sources.append((topic, int(partition)))
        except ValueError:
            return b""
        self._room -= is_new
        return self.setdefault(origin, ANSWER.pack(len(self), *self._reached.get(origin, (-1, -1))))


class Origins:
    """It holds how far a partition of the events topic has come in each that is copied to it."""

    def __init__(self) -> None:
        self.has_changed = False
        self._reached: dict[bytes, tuple[int, int]] = {}  # the highest offset and timestamp of each

    def unwrap(self, records: Records) -> Opened:
        """Open the copies, and leave the other records as they are. This changes nothing."""
        if not records.has_headers:
            return Opened(records, np.zeros(len(records), np.bool_), {})
        table, numbering, known = records.table.copy(), _Numbering(self._reached), records.sources
        verdicts, answer = np.zeros(len(table), np.int64), numbering.__getitem__
        reached, by_origin = np.full((2, len(table) + 1, 3), -1)
        _unwrap(records.data, table, id(answer), len(known), by_origin, reached, verdicts)
        opened = Records(records.data, table, [*known, *numbering.sources], records.is_packed)
        refused = np.flatnonzero(verdicts > REPEATED)
        for at, ((_, size), *_) in opened[refused].headers_named(SIZE_HEADERS).items():
            if verdicts[refused[at]] == CUT and len(size or b"") == SIZE.size:
                table["whole_size"][refused[at]] = SIZE.unpack(size)[0]
        refusals = {at: RefusedError(*REFUSALS[verdicts[at]]) for at in refused.tolist()}
        return Opened(opened, verdicts != TAKEN, refusals, list(numbering), reached)

    def note_applied(self, opened: Opened, count: int) -> None:
        """Note that the first `count` records of the batch need not come again."""
        if opened.origins:
            backwards = opened.reached[:count][::-1]
            _, lasts = np.unique(backwards[:, 0], return_index=True)
            for number, offset, timestamp in backwards[lasts].tolist():
                if number != NO_SOURCE:
                    self._reached[opened.origins[number]] = offset, timestamp
                    self.has_changed = True

    def state(self) -> bytes:
        return msgspec.msgpack.encode(self._reached)

    def restore(self, state: memoryview) -> None:
        self._reached = msgspec.msgpack.decode(state, type=dict[bytes, tuple[int, int]])


@brief_entry
def _unwrap(
    data: Bytes,
    table: Table,
    numbering: int,
    first_source: int,
    by_origin: Ints,
    reached: Ints,
    verdicts: Ints,
) -> None:
    """The rows of `by_origin` and `reached` are like `ANSWER`. The former's last is for asking."""
    for position, row in enumerate(table):
        if not _has_origin(data, row):
            continue
        verdicts[position], answer = BROKEN, by_origin[-1]
        head, size, end = read_field(data, row.headers + len(ORIGIN_NAME))
        if size < HEAD_BYTES or row.key_size > KEPT_KEY_BYTES:
            continue
        flags, offset = read_number(data, head, 1, -1), read_number(data, head + OFFSET_TOP, 8, -1)
        timestamp = read_number(data, head + TIMESTAMP_TOP, 8, -1)
        key = min(head + HEAD_BYTES + read_number(data, head + SIZE_TOP, 2, -1), end)
        if offset < 0 or not ask(numbering, data, head + HEAD_BYTES, key, answer):
            continue
        number, own = answer[0], by_origin[answer[0]]
        if own[0] == NO_SOURCE:
            own[0], own[1], own[2] = number, answer[1], answer[2]
        # No repeat has a new timestamp, so this holds where topics have no ids.
        if timestamp <= own[2] and offset <= own[1]:
            verdicts[position] = REPEATED
        else:
            verdicts[position] = CUT if flags & IS_CUT else TAKEN
            own[1], own[2] = offset, max(timestamp, own[2])
            copy_bytes(reached[position], 0, own, 0, own.nbytes)
        row.key, row.key_size = key, end - key if flags & HAS_KEY else -1
        row.timestamp, row.is_label = timestamp, flags & IS_LABEL
        row.source, row.source_offset = first_source + number, offset
        row.headers, row.headers_size = end, row.headers + row.headers_size - end
        row.header_count -= 1


@checked
def _has_origin(data: Bytes, row: Any) -> bool:
    if row.headers_size <= len(ORIGIN_NAME):
        return False
    differences = 0
    for place, byte in enumerate(ORIGIN_NAME):
        differences |= data[row.headers + place] ^ byte
    return differences == 0
