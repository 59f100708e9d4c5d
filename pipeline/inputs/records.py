"""The records that go into the processor and come out of it, a batch at a time."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Bytes, Flags, Ints
from granulo.models.runtime.buffers import copy_bytes
from granulo.models.runtime.kernel import brief_entry
from granulo.pipeline.inputs.wire import (
    PASSED_HEADER_BYTES,
    TRACING,
    HeaderNames,
    Headers,
    as_field,
    parse_headers,
    pass_headers,
)

# What a dead letter keeps, so that in base64 it still fits a default broker's 1 MB.
DEAD_LETTER_VALUE_BYTES = 700_000
DEAD_LETTER_KEY_BYTES = 10_000

NUMBERS = "offset", "timestamp", "is_label", "source", "source_offset", "whole_size", "header_count"
SPANS = "key", "stream_key", "value", "headers"
ROW = np.dtype([(n, np.int64) for n in (*NUMBERS, *(s + e for s in SPANS for e in ("", "_size")))])
WHOLE_ROW = np.dtype((np.void, ROW.itemsize))
NO_SOURCE = -1

Table = NDArray[Any]  # of ROW


class CutValue(bytes):
    """It holds a long value's start. Its length is the whole's, so it is refused as that."""

    size: int

    def __new__(cls, start: bytes, size: int) -> Self:
        value = super().__new__(cls, start)
        value.size = size
        return value

    def __len__(self) -> int:
        return self.size


class SourcePlace(msgspec.Struct, gc=False):
    topic: str
    partition: int
    offset: int


class Record(msgspec.Struct, gc=False):
    """It holds one record, for the rare step that needs it in Python.

    One with a `source` is a record of the user's own topic, as it was there, at its copy's offset.
    """

    offset: int
    key: bytes | None
    value: Any  # bytes or None
    timestamp: int = 0  # in milliseconds
    headers: Headers = ()
    source: SourcePlace | None = None
    is_label: bool = False
    stream_key: bytes | None = None  # the copy's key


@dataclass(slots=True, eq=False)
class Records:
    """It holds a batch of records in one buffer, and a row for each that says where its bytes are.

    A row has the fields of `Record`. Each of `SPANS` is a start in `data` and a size, which is -1
    for null. `stream_key` is the record's own key unless it is a copy, and the headers are as Kafka
    writes them. `whole_size` is more than `value_size` where only a long value's start was kept.
    """

    data: Bytes
    table: Table
    sources: Sequence[tuple[str, int]] = ()  # the topic and partition that a row's `source` names
    is_packed: bool = False  # the values are MessagePack that this process wrote

    @classmethod
    def of(cls, records: Iterable[Record], is_packed: bool = False) -> Self:
        """Gather single records. Those of a Kafka client fit too."""
        data, rows, sources = bytearray(), [], dict[tuple[str, int], int]()

        def add(content: bytes | None) -> tuple[int, int]:
            start = len(data)
            data.extend(content or b"")
            return start, -1 if content is None else len(data) - start

        for one in records:
            key = stream_key = add(one.key)
            origin = 0, NO_SOURCE, 0
            if place := getattr(one, "source", None):
                source = sources.setdefault((place.topic, place.partition), len(sources))
                origin, stream_key = (one.is_label, source, place.offset), add(one.stream_key)
            headers = [as_field(name.encode()) + as_field(content) for name, content in one.headers]
            numbers = one.offset, one.timestamp, *origin, len(one.value or b""), len(headers)
            rows.append((*numbers, *key, *stream_key, *add(one.value), *add(b"".join(headers))))
        return cls(np.frombuffer(data, np.uint8), np.array(rows, ROW), list(sources), is_packed)

    @classmethod
    def packed(
        cls, values: bytes | Bytes, ends: Sequence[int] | Ints, key: bytes | None, offset: int = 0
    ) -> Self:
        """Make records of one key, from MessagePack maps that lie end to end."""
        size, data = len(values), bytearray(values.data if type(values) is np.ndarray else values)
        data += key or b""
        own = size, -1 if key is None else len(key)
        first = np.array([(offset, 0, 0, NO_SOURCE, 0, 0, 0, *own, *own, 0, 0, 0, 0)], ROW)
        table = first.repeat(len(ends))
        table["offset"] += np.arange(len(ends))
        table["value"][1:] = ends[:-1]
        table["value_size"] = table["whole_size"] = ends - table["value"]
        return cls(np.frombuffer(data, np.uint8), table, (), True)

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        parts = [part for part in parts if len(part.table)]
        if len(parts) < 2:
            return parts[0] if parts else cls(np.empty(0, np.uint8), np.empty(0, ROW))
        pieces, tables, sources, size = [], [], list[tuple[str, int]](), 0
        for part in parts:
            numbers = part.table.view(np.int64).reshape(len(part), -1).copy()
            starts, sizes = numbers[:, len(NUMBERS) :: 2], numbers[:, len(NUMBERS) + 1 :: 2]
            low, high = starts.min(), (starts + sizes.clip(0)).max()  # a slice has only some of it
            starts += size - low
            source = numbers[:, NUMBERS.index("source")]
            source[source != NO_SOURCE] += len(sources)
            pieces.append(part.data[low:high])
            tables.append(numbers.ravel())
            sources += part.sources
            size += high - low
        table = np.concatenate(tables).view(ROW)
        return cls(np.concatenate(pieces), table, sources, parts[0].is_packed)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Ints | Flags) -> "Records":
        if isinstance(rows, slice):
            table = np.ascontiguousarray(self.table[rows])
        else:
            table = self._rows(np.flatnonzero(rows) if rows.dtype == np.bool_ else rows)
        return Records(self.data, table, self.sources, self.is_packed)

    def __iter__(self) -> Iterator[Record]:
        return map(self._record, self.table.tolist())

    @property
    def offsets(self) -> Ints:
        return self.table["offset"]

    @property
    def has_headers(self) -> bool:
        return len(self.table["header_count"].nonzero()[0]) > 0

    def from_offset(self, offset: int) -> "Records":
        offsets = self.table["offset"]
        is_whole = not len(offsets) or offsets.item(0) >= offset
        return self if is_whole else self[bisect_left(offsets, offset) :]

    def record(self, position: int) -> Record:
        return self._record(self.table.item(position))

    def spans(self, name: str) -> list[bytes | None]:
        """Return every record's `key`, `stream_key`, `value` or `headers`."""
        view, starts, sizes = self.data.data, self.table[name], self.table[f"{name}_size"]
        return [
            None if size < 0 else view[start : start + size].tobytes()
            for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)
        ]

    def headers_named(self, names: HeaderNames) -> dict[int, Headers]:
        """Return those headers, by the position of each record that has any."""
        if not self.has_headers:
            return {}
        rows = np.arange(len(self))
        found = self.replies(rows, self.data, np.zeros_like(rows), names)
        found = found[rows := np.flatnonzero(found.table["header_count"])]
        headers = map(_remembered, found.spans("headers"), found.table["header_count"].tolist())
        return dict(zip(rows.tolist(), headers, strict=True))

    def replies(
        self, rows: Ints, values: Bytes, ends: Ints, names: HeaderNames = TRACING
    ) -> "Records":
        """Make records of the values that lie end to end, with the keys and headers of `rows`."""
        table = self._rows(rows)
        given = self.data, table, values, ends, names.address
        _fill_replies(*given, data := np.empty(_fill_replies(*given, NOWHERE), np.uint8))
        return Records(data, table)

    def _rows(self, rows: NDArray[Any]) -> Table:
        """Copy some. Indexing would look at each field by itself, which takes far longer."""
        whole = np.ndarray(len(self.table), WHOLE_ROW, self.table)
        return np.ndarray(len(rows), ROW, whole.take(rows))

    def _record(self, row: tuple[int, ...]) -> Record:
        offset, timestamp, is_label, source, source_offset, whole_size, count, *spans = row
        view = self.data.data
        key, stream_key, value, headers = (
            None if size < 0 else view[start : start + size].tobytes()
            for start, size in zip(spans[::2], spans[1::2], strict=True)
        )
        if value is not None and len(value) < whole_size:
            value = CutValue(value, whole_size)
        own = offset, key, value, timestamp, parse_headers(headers, count) if headers else []
        if source == NO_SOURCE:
            return Record(*own)
        place = SourcePlace(*self.sources[source], source_offset)
        return Record(*own, place, bool(is_label), stream_key)


NOWHERE = np.empty(0, np.uint8)
_remembered = lru_cache(maxsize=64)(parse_headers)


@brief_entry
def _fill_replies(
    data: Bytes, table: Table, values: Bytes, ends: Ints, names: int, out: Bytes
) -> int:
    """Point the rows at their copies in `out`. If that is empty, only return the size it needs."""
    if len(ends) != len(table):
        raise IndexError("each row needs one value")
    at = start = 0
    for position, row in enumerate(table):
        end, key_size = ends[position], max(row.key_size, 0)
        if len(out):
            row.value = copy_bytes(out, at, data, row.key, row.key + key_size)
            row.key, row.stream_key, row.stream_key_size = at, at, row.key_size
            row.value_size = row.whole_size = end - start
            row.source, row.is_label = NO_SOURCE, 0
            given = row.headers, row.header_count
            row.headers = copy_bytes(out, row.value, values, start, end)
            row.headers_size = row.header_count = 0
            pass_headers(data, given, names, out, row, PASSED_HEADER_BYTES)
        at, start = at + key_size + end - start + row.headers_size, end
    return at + 1  # with room for the answer about a header's name


def stream_name(key: bytes | None, partition: int) -> str:
    return key.decode(errors="backslashreplace") if key else f"partition-{partition}"
