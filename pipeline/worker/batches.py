"""Reading Kafka's record batches whole, and in bounded memory.

A broker limits a batch's compressed size, and a megabyte of zstd can hold gigabytes. aiokafka would
inflate it whole. Here a batch that inflates far is read a record at a time, and of a record that
is too long to be served only the start is kept.
"""

import io
import struct
from collections.abc import Iterable, Iterator
from ctypes import c_int64
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
from aiokafka.codec import snappy_decode
from aiokafka.record.memory_records import MemoryRecords
from crc32c import crc32c

from granulo.models.arrays import Bytes
from granulo.models.runtime.kernel import brief_entry
from granulo.pipeline.formats.copies import Origins, wrap
from granulo.pipeline.formats.distinct import distinct
from granulo.pipeline.inputs.records import (
    NO_SOURCE,
    ROW,
    CutValue,
    Record,
    Records,
    SourcePlace,
    Table,
)
from granulo.pipeline.inputs.wire import TRACING, next_varint, read_field, read_number, read_varint
from granulo.pipeline.kafka.batching import BATCH_BYTES, CODECS, HEADER_BYTES, RecordBatch

# The layout is in Kafka's documentation, under "Message Format".
LENGTH = struct.Struct(">8xi")  # of what follows it
MAGIC_AT, ATTRIBUTES_AT, FIRST_TIME_AT, LAST_TIME_AT, COUNT_AT = 16, 22, 27, 35, 57
CODEC_MASK, HAS_APPEND_TIME = 0x07, 0x08
STREAMED_CODECS = {CODECS[name]: name for name in ("gzip", "lz4", "zstd")}

CHECKED_AT = 21  # a batch's checksum covers all from here on
WHOLE_BATCH_BYTES, WHOLE_BATCH_RECORDS = 2**21, 50_000  # up to these, a batch is read in one piece
HEADERS_BYTES = 2**16  # of one streamed record; the rest are skipped
SKIP_BYTES = 2**20


class WholeBatch(NamedTuple):
    """An inflated batch, which aiokafka takes for its last record."""

    offset: int
    size: int  # in records
    content: bytes


def as_records(pieces: Iterable[Any]) -> Records:
    """Join what batches have given: themselves, or single records."""
    runs = groupby(pieces, lambda piece: type(piece) is WholeBatch)
    return Records.joined([(_from_whole if is_whole else Records.of)(r) for is_whole, r in runs])


def compile_transport() -> None:
    """Take a record through every kernel between two topics, so that no fetch waits for one."""
    record = Record(0, None, b"", source=SourcePlace("topic", 0, 0))
    copies = wrap(Records.of([record]), {"topic": ""}, [None])
    written = RecordBatch(copies, "none", BATCH_BYTES, needs_keys=False).content()
    fetched = as_records(Batches(written, BATCH_BYTES).next_batch())
    Origins().unwrap(fetched)
    fetched.headers_named(TRACING)
    distinct(fetched.data, fetched.table["value"], fetched.table["value_size"])


def _from_whole(batches: Iterable[WholeBatch]) -> Records:
    _, counts, contents = zip(*batches, strict=True)
    data = np.frombuffer(bytearray().join(contents), np.uint8)
    _split(data, table := np.empty(sum(counts), ROW))
    return Records(data, table)


@brief_entry
def _split(data: Bytes, table: Table) -> None:
    """The broker has checked that each batch is its header and then just its records."""
    at = done = 0
    while done < len(table):
        first_offset, count = read_number(data, at, 8, 1), read_number(data, at + COUNT_AT, 4, 1)
        is_appended = read_number(data, at + ATTRIBUTES_AT, 1, 1) & HAS_APPEND_TIME
        time = read_number(data, at + (LAST_TIME_AT if is_appended else FIRST_TIME_AT), 8, 1)
        at += HEADER_BYTES
        for row in table[done : done + count]:
            start, _, end = read_field(data, at)
            delay, at = read_varint(data, start + 1)  # after the attributes, which are unused
            number, at = read_varint(data, at)
            row.offset, row.timestamp = first_offset + number, time + (0 if is_appended else delay)
            row.key, row.key_size, at = read_field(data, at)
            row.value, row.value_size, at = read_field(data, at)
            row.header_count, row.headers = read_varint(data, at)
            if row.headers > end:
                raise IndexError("a record runs past its end")
            row.stream_key, row.stream_key_size = row.key, row.key_size
            row.headers_size, row.whole_size = end - row.headers, max(row.value_size, 0)
            row.is_label, row.source, row.source_offset, at = 0, NO_SOURCE, 0, end
        done += count


class Batches:
    """The batches that one fetch brought for a partition. It stands in for `MemoryRecords`."""

    def __init__(self, content: bytes, kept_bytes: int) -> None:
        self.kept_bytes = kept_bytes  # of a key or a value
        self.inflated = 0  # the bytes that have been turned into records so far
        self.content = content
        self._position = 0

    def size_in_bytes(self) -> int:
        return len(self.content)

    def has_next(self) -> bool:
        """A fetch may end in the middle of a batch."""
        left = len(self.content) - self._position
        return left >= LENGTH.size and left >= self._next_size()

    def next_batch(self) -> Any:
        start = self._position
        self._position += self._next_size()
        content = self.content[start : self._position]
        parsed = MemoryRecords(content).next_batch()
        assert parsed is not None
        if content[MAGIC_AT] < 2 or parsed.is_control_batch:
            return parsed  # the formats before Kafka 0.11, and the markers of transactions
        return _Batch(parsed, content, self)

    def _next_size(self) -> int:
        return LENGTH.size + int(LENGTH.unpack_from(self.content, self._position)[0])


class _Batch:
    def __init__(self, parsed: Any, content: bytes, fetch: Batches) -> None:
        self._parsed, self._content, self._fetch = parsed, content, fetch
        self.base_offset, self.next_offset = parsed.base_offset, parsed.next_offset
        self.producer_id, self.is_transactional = parsed.producer_id, parsed.is_transactional
        self.is_control_batch = False

    def validate_crc(self) -> bool:
        """aiokafka's own check is several times slower."""
        return bool(crc32c(memoryview(self._content)[CHECKED_AT:]) == self._parsed.crc)

    def __iter__(self) -> Iterator[WholeBatch | Record]:
        content = self._content
        if content[ATTRIBUTES_AT] & CODEC_MASK:
            content = content[:HEADER_BYTES] + self._open().read(WHOLE_BATCH_BYTES)
        count = int.from_bytes(content[COUNT_AT:HEADER_BYTES])
        if len(content) >= WHOLE_BATCH_BYTES or count > WHOLE_BATCH_RECORDS:
            yield from self._streamed(count)
        elif count:
            self._fetch.inflated += len(content)
            yield WholeBatch(self.next_offset - 1, count, content)

    def _open(self) -> BinaryIO:
        codec, payload = self._content[ATTRIBUTES_AT] & CODEC_MASK, self._content[HEADER_BYTES:]
        if codec not in STREAMED_CODECS:  # snappy inflates about twentyfold at most
            return io.BytesIO(snappy_decode(payload) if codec == CODECS["snappy"] else payload)
        import pyarrow  # heavy, but aiokafka's own codecs can't stop partway

        stream = pyarrow.CompressedInputStream(
            pyarrow.BufferReader(payload), STREAMED_CODECS[codec]
        )
        return cast(BinaryIO, stream)

    def _streamed(self, count: int) -> Iterator[Record]:
        stream, batch = _Reader(self._open()), self._parsed
        for _ in range(count):
            size = next_varint(stream.read)
            end = stream.position + size
            self._fetch.inflated += min(size, 2 * self._fetch.kept_bytes + HEADERS_BYTES)
            stream.read(1)  # the attributes, which are unused
            timestamp = c_int64(batch.first_timestamp + next_varint(stream.read)).value  # it wraps
            if self._content[ATTRIBUTES_AT] & HAS_APPEND_TIME:
                timestamp = batch.max_timestamp
            offset = batch.base_offset + next_varint(stream.read)
            key, _ = stream.field(self._fetch.kept_bytes)
            value, size = stream.field(self._fetch.kept_bytes)
            if value and len(value) < size:
                value = CutValue(value, size)
            headers = stream.headers()
            stream.skip_to(end)
            yield Record(offset, key, value, timestamp, headers)


class _Reader:
    """Of a batch's records, as they are inflated."""

    def __init__(self, stream: BinaryIO) -> None:
        self.position = 0
        self._stream = io.BufferedReader(cast(io.RawIOBase, stream))

    def read(self, size: int) -> bytes:
        self.position += size
        return self._stream.read(size)

    def skip_to(self, position: int) -> None:
        while self.position < position:
            self.read(min(position - self.position, SKIP_BYTES))

    def field(self, kept_bytes: int) -> tuple[bytes | None, int]:
        """The start of the next field, and its whole size."""
        if (size := next_varint(self.read)) < 0:
            return None, 0
        end, start = self.position + size, self.read(min(size, kept_bytes))
        self.skip_to(end)
        return start, size

    def headers(self) -> list[tuple[str, Any]]:
        """It may stop short of the last: a megabyte of zstd can hold billions."""
        headers, room = [], HEADERS_BYTES
        for _ in range(min(next_varint(self.read), HEADERS_BYTES // 2)):
            name, name_size = self.field(room)
            value, value_size = self.field(room)
            if (size := name_size + value_size + 2) <= room:  # with a byte for each length
                headers.append(((name or b"").decode(errors="replace"), value))
                room -= size
        return headers
