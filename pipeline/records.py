"""The records that go into the processor and those that come out."""

import base64
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import orjson

from pipeline.errors import Cause, RefusedError

# What a dead letter keeps, so that in base64 it still fits a default broker's 1 MB.
DEAD_LETTER_VALUE_BYTES = 700_000
DEAD_LETTER_KEY_BYTES = 10_000
PREVIEW_BYTES = 200


class InputRecord(Protocol):
    """What the processor reads of a record. A Kafka client's own records fit."""

    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


class Record(NamedTuple):
    """An `InputRecord` for drivers that have no Kafka client."""

    offset: int
    key: bytes | None
    value: bytes | None


KeyAndValue = tuple[bytes | None, bytes]


@dataclass
class Outputs:
    """What to publish, by topic. Each stream's records are in the order of its input."""

    predictions: list[KeyAndValue] = field(default_factory=list)
    alerts: list[KeyAndValue] = field(default_factory=list)
    dead_letters: list[KeyAndValue] = field(default_factory=list)
    refusals: Counter[Cause] = field(default_factory=Counter)

    def refuse(self, partition: int, record: InputRecord, refusal: RefusedError) -> None:
        value = record.value or b""
        letter = {
            "partition": partition,
            "offset": record.offset,
            "reason": str(refusal),
            "cause": refusal.cause,
            "preview": value[:PREVIEW_BYTES].decode(errors="replace"),
            "size": len(value),
            "value_base64": base64.b64encode(value[:DEAD_LETTER_VALUE_BYTES]).decode(),
            "truncated": len(value) > DEAD_LETTER_VALUE_BYTES,
        }
        key = record.key and record.key[:DEAD_LETTER_KEY_BYTES]
        self.dead_letters.append((key, orjson.dumps(letter)))
        self.refusals[refusal.cause] += 1
