"""How a copy in the events topic says where it came from, so that a repeat can be dropped.

A forwarder writes an unbroken run from a committed offset, even one that wakes after a takeover. So
first copies arrive in order, and one that is not above the highest so far has been applied.
"""

import struct

import msgspec

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.formats.framing import SCHEMA_HEADERS
from granulo.pipeline.inputs.records import (
    DEAD_LETTER_VALUE_BYTES,
    Copy,
    CutValue,
    Entry,
    Headers,
    InputRecord,
    SourcePlace,
    tracing_headers,
    within_room,
)

ORIGIN_HEADER = "granulo-origin"
# Flags, the offset, the timestamp, and the size of the origin that follows. Then comes the key.
HEAD = struct.Struct("<BqqH")
IS_LABEL, HAS_KEY, IS_CUT = 1, 2, 4
SIZE_HEADER, SIZE = "granulo-size", struct.Struct("<I")  # of the whole value, where it is cut
MOST_VALUE_BYTES = 1_000_000
KEPT_KEY_BYTES = 40_001  # more than any limits.text_length lets in, so a cut key is refused
MOST_ORIGINS, MOST_ORIGIN_BYTES = 100_000, 300

Wrapped = tuple[bytes | None, list[tuple[str, bytes]]]  # a value, and headers


def origin_name(topic: str, partition: int, topic_id: str) -> bytes:
    """With the id, since a topic that is made again counts from 0."""
    return f"{topic}/{partition}/{topic_id}".encode()


def wrap(record: InputRecord, origin: bytes, is_label: bool) -> Wrapped:
    """One too large to send is cut short, and becomes a dead letter."""
    key, value = record.key, record.value
    assert value is None or isinstance(value, bytes)
    flags = IS_LABEL * is_label | HAS_KEY * (key is not None)
    head = HEAD.pack(flags, record.offset, record.timestamp, len(origin))
    headers = [(ORIGIN_HEADER, head + origin + (key or b"")[:KEPT_KEY_BYTES])]
    if value and len(value) > MOST_VALUE_BYTES:
        return value[:DEAD_LETTER_VALUE_BYTES], _as_cut(headers[0][1], len(value))
    if record.headers:
        ids = [header for header in record.headers if header[0] in SCHEMA_HEADERS]
        headers += within_room(ids + tracing_headers(record.headers))
    return value, headers


def shortened_copy(entry: Entry) -> Entry | None:
    """For one that the events topic refuses. Its tracing headers go first, and then it is cut."""
    key, value, headers = entry[0], entry[1] or b"", entry[2] if len(entry) == 3 else []
    if traced := tracing_headers(headers):
        return key, entry[1], [header for header in headers if header not in traced]
    content = headers[0][1]
    size = _whole_size(value, headers)
    key_at = HEAD.size + HEAD.unpack_from(content)[-1]
    if len(content) - key_at > len(value):
        content, key = content[: (key_at + len(content)) // 2], key and key[: len(key) // 2]
    else:
        value = value[: len(value) // 2]
    cut = key, value, _as_cut(content, size)
    return None if cut == entry else cut


def _as_cut(origin_header: bytes, size: int) -> list[tuple[str, bytes]]:
    flagged = bytes([origin_header[0] | IS_CUT]) + origin_header[1:]
    return [(ORIGIN_HEADER, flagged), (SIZE_HEADER, SIZE.pack(size))]


def _whole_size(value: bytes, headers: Headers) -> int:
    name, content = headers[-1]
    return SIZE.unpack(content)[0] if name == SIZE_HEADER else len(value)


class Origins:
    """Those of one partition of the events topic."""

    def __init__(self) -> None:
        self.has_changed = False
        self._reached: dict[bytes, list[int]] = {}  # the highest offset and timestamp of each
        self._places: dict[bytes, tuple[str, int]] = {}

    def unwrap(self, record: InputRecord) -> tuple[InputRecord | None, RefusedError | None]:
        """None for a repeat. A record that is no copy stays as it is."""
        if (header := record.headers[0])[0] != ORIGIN_HEADER:
            return record, None
        try:
            flags, offset, timestamp, size = HEAD.unpack_from(content := header[1])
            origin, key = content[HEAD.size : HEAD.size + size], content[HEAD.size + size :]
            topic, partition = self._places.get(origin) or self._place(origin)
            value = record.value
            if flags & IS_CUT and isinstance(value, bytes):
                value = CutValue(value, _whole_size(value, record.headers))
            if offset < 0 or len(record.key or b"") > KEPT_KEY_BYTES:
                raise ValueError("no forwarder wrote it")
        except (struct.error, TypeError, ValueError):
            return record, RefusedError(Cause.MALFORMED, f"its header {ORIGIN_HEADER} is broken")
        reached = self._reached.get(origin) or self._reached.setdefault(origin, [-1, -1])
        if timestamp > reached[1]:  # no repeat has a new one, so this holds where ids are lacking
            reached[1] = timestamp
        elif offset <= reached[0]:
            return None, None
        reached[0], self.has_changed = offset, True
        own = key if flags & HAS_KEY else None, value, timestamp, record.headers[1:]
        source = SourcePlace(topic, partition, offset)
        copy = Copy(record.offset, *own, source, bool(flags & IS_LABEL), record.key)
        if flags & IS_CUT:
            problem = "the record's bytes are too many to copy into the events topic"
            return copy, RefusedError(Cause.OVER_LIMIT, problem)
        return copy, None

    def state(self) -> bytes:
        return msgspec.msgpack.encode(self._reached)

    def restore(self, state: memoryview) -> None:
        reached = msgspec.msgpack.decode(state, type=dict[bytes, tuple[int, int]])
        self._reached = {origin: list(pair) for origin, pair in reached.items()}

    def _place(self, origin: bytes) -> tuple[str, int]:
        topic, partition, _ = origin.decode().split("/")
        is_full = len(self._reached) >= MOST_ORIGINS and origin not in self._reached
        if is_full or len(origin) > MOST_ORIGIN_BYTES:
            raise ValueError("there is no room for it")
        self._places[origin] = topic, int(partition)
        return self._places[origin]
