"""How a copy in the events topic says where it came from, so that a repeat can be dropped.

A forwarder writes an unbroken run from a committed offset, even one that wakes after a takeover. So
first copies arrive in order, and one that is not above the highest so far has been applied.
"""

import struct

import msgspec

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.formats.framing import ID_HEADER
from granulo.pipeline.records import (
    DEAD_LETTER_KEY_BYTES,
    DEAD_LETTER_VALUE_BYTES,
    Copy,
    InputRecord,
    SourcePlace,
    tracing_headers,
)

ORIGIN_HEADER = "granulo-origin"
# Flags, the offset, the timestamp, and the size of the origin that follows. Then comes the key.
HEAD = struct.Struct("<BqqH")
IS_LABEL, HAS_KEY, IS_CUT = 1, 2, 4
MOST_VALUE_BYTES, MOST_HEADER_BYTES = 1_000_000, 2**14  # within what a default broker takes
MOST_ORIGINS = 100_000

Wrapped = tuple[bytes | None, list[tuple[str, bytes]]]  # a value, and headers


def origin_name(topic: str, partition: int, topic_id: str) -> bytes:
    """With the id, since a topic that is made again counts from 0."""
    return f"{topic}/{partition}/{topic_id}".encode()


def wrap(record: InputRecord, origin: bytes, is_label: bool) -> Wrapped:
    """One too large to send is cut short, and becomes a dead letter."""
    key, value, flags = record.key, record.value, IS_LABEL * is_label
    assert value is None or isinstance(value, bytes)
    if value and len(value) > MOST_VALUE_BYTES:
        value, flags = value[:DEAD_LETTER_VALUE_BYTES], flags | IS_CUT
    head = HEAD.pack(
        flags | HAS_KEY * (key is not None), record.offset, record.timestamp, len(origin)
    )
    headers = [(ORIGIN_HEADER, head + origin + (key or b"")[:DEAD_LETTER_KEY_BYTES])]
    if record.headers:
        room = MOST_HEADER_BYTES
        ids = [header for header in record.headers if header[0] == ID_HEADER]
        for name, content in ids + tracing_headers(record.headers):
            if (room := room - len(name) - len(content or b"") - 4) >= 0:
                headers.append((name, content))
    return value, headers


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
        except (struct.error, TypeError, ValueError):
            return record, RefusedError(Cause.MALFORMED, f"its header {ORIGIN_HEADER} is broken")
        reached = self._reached.get(origin) or self._reached.setdefault(origin, [-1, -1])
        if timestamp > reached[1]:  # no repeat has a new one, so this holds where ids are lacking
            reached[1] = timestamp
        elif offset <= reached[0]:
            return None, None
        reached[0], self.has_changed = offset, True
        own = key if flags & HAS_KEY else None, record.value, timestamp, record.headers[1:]
        source = SourcePlace(topic, partition, offset)
        copy = Copy(record.offset, *own, source, bool(flags & IS_LABEL), record.key)
        if flags & IS_CUT:
            problem = f"the record has over {MOST_VALUE_BYTES} bytes, which is too many to copy"
            return copy, RefusedError(Cause.OVER_LIMIT, problem)
        return copy, None

    def state(self) -> bytes:
        return msgspec.msgpack.encode(self._reached)

    def restore(self, state: memoryview) -> None:
        reached = msgspec.msgpack.decode(state, type=dict[bytes, tuple[int, int]])
        self._reached = {origin: list(pair) for origin, pair in reached.items()}

    def _place(self, origin: bytes) -> tuple[str, int]:
        topic, partition, _ = origin.decode().split("/")
        if len(self._reached) >= MOST_ORIGINS and origin not in self._reached:
            raise ValueError("there are too many")
        self._places[origin] = topic, int(partition)
        return self._places[origin]
