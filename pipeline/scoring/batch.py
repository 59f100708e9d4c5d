"""A batch of one stream's rows, with what its models made of them."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from granulo.models.arrays import Bytes, Ints
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.decoding.values import EventId, Values
from granulo.pipeline.decoding.words import NAMES
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.features.schema import Column
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.scoring.result import BatchResult

TOLD = -(2**62)
LONGEST_WORD = 60  # characters, in a reason
REASON = struct.Struct("<qd")


class Texts(NamedTuple):
    """Some texts end to end, for a kernel to copy from."""

    data: Bytes
    ends: Ints  # after a 0
    longest: int

    @classmethod
    def of(cls, texts: list[bytes]) -> "Texts":
        sizes, data = [0, *map(len, texts)], np.frombuffer(bytearray().join(texts), np.uint8)
        return cls(data, np.array(sizes).cumsum(), max(sizes))


@dataclass(frozen=True)
class Names:
    """It holds the names of a stream's models, classes and columns, until the stream next grows."""

    stream: str
    predictors: list[str]  # the published model, the other models, and the baselines
    classes: list[str]
    columns: list[Column]

    @cached_property
    def texts(self) -> Texts:
        """Those that predictions have, as JSON."""
        names = self.stream, self.predictors[0], *self.classes, *[c.name for c in self.columns]
        # These are never copied. They make room for what `tell` gives.
        told = [column.aggregate.tell(1e30) * 2 for column in self.columns if column.aggregate]
        return Texts.of(list(map(msgspec.json.encode, (*names, *told))))

    @cached_property
    def codes(self) -> Ints:
        """By column, where a reason's value is found.

        That is in the event for a category, by its feature's code, and for a word, by minus that.
        It is TOLD for an aggregate or a name, and 0 for a number.
        """
        return np.array(list(map(_code_of, self.columns)), np.int64)

    def tell(self, names: dict[int, str], reason: bytes) -> bytes:
        """Returns a reason's value and its text as JSON, from the bytes of its column and value."""
        column, value = REASON.unpack(reason)
        if self.columns[column].is_text:
            return msgspec.json.encode(names.get(int(value), "")[:LONGEST_WORD])
        text = msgspec.json.encode(cast(Aggregate, self.columns[column].aggregate).tell(value))
        return b'%b,"text":%b' % (b"null" if math.isnan(value) else b"%.6g" % value, text)


def _code_of(column: Column) -> int:
    if column.aggregate or (column.is_text and column.feature == NAMES):
        return TOLD
    return code_of(column.feature) * (column.is_category - column.is_text)


class Notice(NamedTuple):
    """A notice is an alert that has yet to be written, with the record that it is about."""

    record: Record
    id: EventId | None
    stream: str
    events: int
    type: str
    details: dict[str, Any]

    @classmethod
    def of(cls, values: Values, position: int, *about: Any) -> "Notice":
        return cls(values.records.record(position), values.part(position, "id"), *about)


class ScoredBatch(NamedTuple):
    """It holds the result of one run of a stream's models, and all that is needed to publish it."""

    values: Values  # `result.positions` has each row's record among these
    result: BatchResult
    events: int  # that the stream had had by the end of it
    names: Names

    @property
    def stream(self) -> str:
        return self.names.stream

    @property
    def last_timestamp(self) -> int:
        return int(self.values.table.items["sent_at"].item(self.result.positions.item(-1)))

    def events_so_far(self) -> Ints:
        """How many events the stream had had by each row."""
        return np.cumsum(~self.result.is_repeat) + (self.events - self.result.predictions)

    def sent(self, row: int, column: Column) -> Any:
        """The value that a new event's row has from its record."""
        return self.values.feature(int(self.result.positions[row]), column.feature)
