"""The records that go into the processor."""

from collections.abc import Sequence
from typing import Protocol

import msgspec

from granulo.pipeline.decoding.events import RecordValue

# What a dead letter keeps, so that in base64 it still fits a default broker's 1 MB.
DEAD_LETTER_VALUE_BYTES = 700_000
DEAD_LETTER_KEY_BYTES = 10_000

# Marks the command to forget the key's stream. As a header, no event's content can pass for it.
RESET_HEADER = ("granulo-command", b"reset")

KeyAndValue = tuple[bytes | None, bytes]  # of a record to publish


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
    def headers(self) -> Sequence[tuple[str, bytes]]: ...


class Record(msgspec.Struct, gc=False):
    """An `InputRecord` for drivers that have no Kafka client."""

    offset: int
    key: bytes | None
    value: RecordValue
    timestamp: int = 0  # in milliseconds
    headers: Sequence[tuple[str, bytes]] = ()


def stream_name(key: bytes | None, partition: int) -> str:
    return key.decode(errors="backslashreplace") if key else f"partition-{partition}"
