"""The records that go into the processor and those that come out."""

import base64
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from granulo.models.arrays import Ints
from granulo.pipeline.errors import Cause, RefusedError

# What a dead letter keeps, so that in base64 it still fits a default broker's 1 MB.
DEAD_LETTER_VALUE_BYTES = 700_000
DEAD_LETTER_KEY_BYTES = 10_000
PREVIEW_BYTES = 200

# Marks the command to forget the key's stream. As a header, no event's content can pass for it.
RESET_HEADER = ("granulo-command", b"reset")


class InputRecord(Protocol):
    """What the processor reads of a record. A Kafka client's own records fit."""

    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def timestamp(self) -> int: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes]]: ...


class Record(NamedTuple):
    """An `InputRecord` for drivers that have no Kafka client."""

    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int = 0  # in milliseconds; it serves only to measure how late labels come
    headers: Sequence[tuple[str, bytes]] = ()


class Trace(NamedTuple):
    """A stream's batch as it was scored, for a driver that follows every model."""

    records: list[InputRecord]
    predictors: list[str]
    classes: list[str]
    guesses: Ints  # a row for each predictor
    labels: Ints
    events: int  # in the stream, after this batch
    repeats: dict[int, int]  # the rows that are late labels, and their events' numbers

    def count_events(self) -> int:
        return len(self.records) - len(self.repeats)

    def events_so_far(self) -> Ints:
        """How many events the stream had had by each row."""
        is_new = np.ones(len(self.records), np.int64)
        is_new[list(self.repeats)] = 0
        return np.cumsum(is_new) + (self.events - self.count_events())

    def event_numbers(self) -> Ints:
        """Of the event that each row is about, from 1."""
        numbers = self.events_so_far()
        numbers[list(self.repeats)] = list(self.repeats.values())
        return numbers


KeyAndValue = tuple[bytes | None, bytes]


@dataclass
class Outputs:
    """What to publish, by topic. Each stream's records are in the order of its input."""

    predictions: list[KeyAndValue] = field(default_factory=list)
    alerts: list[KeyAndValue] = field(default_factory=list)
    dead_letters: list[KeyAndValue] = field(default_factory=list)
    refusals: Counter[Cause] = field(default_factory=Counter)
    traces: list[Trace] = field(default_factory=list)

    def note_reset(self, stream: str, partition: int, record: InputRecord) -> None:
        alert = {"type": "reset", "stream": stream, "partition": partition, "offset": record.offset}
        self.alerts.append((record.key, msgspec.json.encode(alert)))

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
        self.dead_letters.append((key, msgspec.json.encode(letter)))
        self.refusals[refusal.cause] += 1
