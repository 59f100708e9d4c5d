"""The records that go into the processor."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Protocol, Self, final

import msgspec

from granulo.pipeline.inputs.events import RecordValue

# What a dead letter keeps, so that in base64 it still fits a default broker's 1 MB.
DEAD_LETTER_VALUE_BYTES = 700_000
DEAD_LETTER_KEY_BYTES = 10_000
PASSED_HEADER_BYTES = 2**14  # of one record's headers that go on to its copy and its outputs

TRACING = re.compile(
    r"traceparent|tracestate|baggage|b3|(x-b3|x-datadog|uberctx)-[\w-]{1,40}|uber-trace-id"
    r"|(x[-_])?(amzn-)?(trace|request|correlation)[-_]?id",
    re.IGNORECASE | re.ASCII,
)

Headers = Sequence[tuple[str, bytes]]
KeyAndValue = tuple[bytes | None, bytes]  # of a record to publish
Entry = tuple[bytes | None, bytes | None] | tuple[bytes | None, bytes | None, Headers]


class CutValue(bytes):
    """The start of a long value. Its length is that of the whole, so it is refused as that."""

    size: int

    def __new__(cls, start: bytes, size: int) -> Self:
        value = super().__new__(cls, start)
        value.size = size
        return value

    def __len__(self) -> int:
        return self.size


class InputRecord(Protocol):
    """What the processor reads of a record. A Kafka client's own records fit."""

    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> RecordValue: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def headers(self) -> Headers: ...


class Record(msgspec.Struct, gc=False):
    """An `InputRecord` for drivers that have no Kafka client."""

    offset: int
    key: bytes | None
    value: RecordValue
    timestamp: int = 0  # in milliseconds
    headers: Headers = ()


class SourcePlace(msgspec.Struct, gc=False):
    topic: str
    partition: int
    offset: int


@final
class Copy(msgspec.Struct, gc=False):
    """A record of the user's own topic, as it was there, at its copy's offset."""

    offset: int
    key: bytes | None
    value: RecordValue
    timestamp: int
    headers: Headers
    source: SourcePlace
    is_label: bool
    stream_key: bytes | None


def tracing_headers(headers: Headers) -> list[tuple[str, bytes]]:
    """Those of W3C, Zipkin, Jaeger, Datadog, AWS and the usual ids of a request."""
    return within_room(
        header for header in headers if len(header[0]) < 64 and _is_tracing(header[0])
    )


def within_room(headers: Iterable[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
    """Those that can be passed on. One that is too large leaves its room to the others."""
    kept, room = [], PASSED_HEADER_BYTES
    for name, content in headers:
        if (size := len(name) + len(content or b"") + 4) <= room:
            kept.append((name, content))
            room -= size
    return kept


@lru_cache(maxsize=1024)
def _is_tracing(name: str) -> bool:
    return bool(TRACING.fullmatch(name))


def stream_name(key: bytes | None, partition: int) -> str:
    return key.decode(errors="backslashreplace") if key else f"partition-{partition}"
