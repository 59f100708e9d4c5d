"""Numbers and headers as Kafka writes them. Avro has the same varints.

The layout is in Kafka's documentation, under "Message Format". A field is its size, which is -1 for
null, and then its bytes. A header is two fields: a name and its content.
"""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from granulo.models.arrays import Bytes
from granulo.models.runtime.buffers import ask, copy_bytes
from granulo.models.runtime.kernel import checked

PASSED_HEADER_BYTES = 2**14  # of one record's headers that go on to its copy and its outputs
LONGEST_CHOSEN_NAME, REMEMBERED_NAMES = 63, 1024
VARINT_BYTES = 10  # at most

Headers = Sequence[tuple[str, bytes]]


class HeaderNames(dict[bytes, bytes]):
    """It chooses headers, and remembers its answers so that a kernel can ask for each record."""

    def __init__(self, pattern: str) -> None:
        self.matches = re.compile(pattern, re.ASCII).fullmatch
        self._answer = self.__getitem__
        self.address = id(self._answer)

    def __missing__(self, name: bytes) -> bytes:
        if len(self) >= REMEMBERED_NAMES:
            self.clear()
        return self.setdefault(name, b"\1" if self.matches(name.decode("latin-1")) else b"")


# Those of W3C, Zipkin, Jaeger, Datadog and AWS, and the usual ids of a request.
TRACING = HeaderNames(
    r"(?i)traceparent|tracestate|baggage|b3|(x-b3|x-datadog|uberctx)-[\w-]{1,40}|uber-trace-id"
    r"|(x[-_])?(amzn-)?(trace|request|correlation)[-_]?id"
)


def tracing_headers(headers: Headers) -> Headers:
    """Choose, for an output that Python makes, the headers that `pass_headers` would."""
    kept, room = [], PASSED_HEADER_BYTES
    for name, content in headers:
        if (size := len(name) + len(content or b"") + 4) <= room and TRACING.matches(name):
            kept.append((name, content))
            room -= size
    return kept


def as_field(content: bytes | None) -> bytes:
    zigzag, size = 1 if content is None else 2 * len(content), bytearray()
    while zigzag >= 0x80:
        size.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return bytes([*size, zigzag]) + (content or b"")


def next_varint(read: Callable[[int], bytes]) -> int:
    zigzag = shift = 0
    while (byte := read(1)[0]) & 0x80:
        zigzag |= (byte & 0x7F) << shift
        shift += 7
    zigzag |= byte << shift
    return (zigzag >> 1) ^ -(zigzag & 1)


def parse_headers(content: bytes, count: int) -> Headers:
    read = io.BytesIO(content).read
    fields: Any = (
        None if (size := next_varint(read)) < 0 else read(size) for _ in range(2 * count)
    )
    return [((name or b"").decode(errors="replace"), next(fields)) for name in fields]


@checked
def read_varint(data: Bytes | bytes, at: int) -> tuple[int, int]:
    """Return a zigzag varint, and the position after it."""
    zigzag = np.uint64(0)
    for size in range(VARINT_BYTES):
        byte = data[at + size]
        zigzag |= np.uint64(byte & 0x7F) << np.uint64(7 * size)
        if byte < 0x80:
            half = np.int64(zigzag >> np.uint64(1))
            return int(~half if zigzag & np.uint64(1) else half), at + size + 1
    raise IndexError("a varint is too long")


@checked
def write_varint(out: Bytes, at: int, number: int) -> int:
    """Write a size or a count, and return the position after it."""
    zigzag = (number << 1) ^ (number >> 63)
    while zigzag >= 0x80:
        out[at], at, zigzag = zigzag & 0x7F | 0x80, at + 1, zigzag >> 7
    out[at] = zigzag
    return at + 1


@checked
def read_number(data: Bytes, at: int, size: int, step: int) -> int:
    """Read a number from its highest byte, at `at`. The step is -1 if it is little-endian."""
    number = 0
    for place in range(size):
        number = number << 8 | data[at + step * place]
    return number


@checked
def write_number(out: Bytes, at: int, size: int, step: int, number: int) -> None:
    for place in range(size):
        out[at + step * place] = number >> 8 * (size - 1 - place) & 0xFF


@checked
def read_field(data: Bytes, at: int) -> tuple[int, int, int]:
    """Return where its bytes start, their size, and the position after them."""
    size, start = read_varint(data, at)
    if size > len(data) - start:
        raise IndexError("a field runs past the end")
    return start, max(size, -1), start + max(size, 0)


@checked
def write_field(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    after: int = copy_bytes(out, write_varint(out, at, size), data, start, start + max(size, 0))
    return after


@checked
def pass_headers(
    data: Bytes, given: tuple[int, int], names: int, out: Bytes, to: Any, room: int
) -> int:
    """Add the chosen headers to those of the row `to`, which end the used part of `out`.

    `given` is where they start, and their count. One that is too large leaves its room to the
    others. Returns the room that is left.
    """
    after, count = given
    for _ in range(count):
        start, end = after, to.headers + to.headers_size
        name, name_size, after = read_field(data, start)
        _, size, after = read_field(data, after)
        size = name_size + max(size, 0) + 4
        fits = size <= room and 0 < name_size <= LONGEST_CHOSEN_NAME
        if fits and ask(names, data, name, name + name_size, out[end:]):
            to.headers_size = copy_bytes(out, end, data, start, after) - to.headers
            to.header_count, room = to.header_count + 1, room - size
    return room
