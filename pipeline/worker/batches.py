"""Reading Kafka's record batches in bounded memory.

A broker limits a batch's compressed size, and a megabyte of zstd can hold gigabytes. aiokafka would
inflate it whole. Here a batch that inflates far is read a record at a time, and of a record that
is too long to be served only the start is kept.
"""

import io
import struct
from collections.abc import Iterator
from ctypes import c_int64
from typing import Any, BinaryIO, NamedTuple, cast

from aiokafka.codec import snappy_decode
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords

from granulo.pipeline.inputs.records import CutValue

# The layout is in Kafka's documentation, under "Message Format".
LENGTH = struct.Struct(">8xi")  # of what follows it
MAGIC_AT, CODEC_AT, HEADER_BYTES = 16, 22, 61
CODEC_MASK, SNAPPY = 0x07, 2
STREAMED_CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}
RECORD_COUNT = struct.Struct(">57xi")
LOG_APPEND_TIME = 1

WHOLE_BATCH_BYTES = 2**21  # up to this, aiokafka's compiled parser gets a batch in one piece
HEADERS_BYTES = 2**16  # of one streamed record; the rest are skipped
SKIP_BYTES = 2**20


class StreamedRecord(NamedTuple):
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    checksum: None = None


class Batches:
    """The batches that one fetch brought for a partition. It stands in for `MemoryRecords`."""

    def __init__(self, content: bytes, kept_bytes: int) -> None:
        self.kept_bytes = kept_bytes  # of a key or a value
        self.inflated = 0  # the bytes that have been turned into records so far
        self._content = content
        self._position = 0

    def size_in_bytes(self) -> int:
        return len(self._content)

    def has_next(self) -> bool:
        """A fetch may end in the middle of a batch."""
        left = len(self._content) - self._position
        return left >= LENGTH.size and left >= self._next_size()

    def next_batch(self) -> Any:
        start = self._position
        self._position += self._next_size()
        content = self._content[start : self._position]
        parsed = MemoryRecords(content).next_batch()
        assert parsed is not None
        if content[MAGIC_AT] < 2 or parsed.is_control_batch:
            return parsed  # the formats before Kafka 0.11, and the markers of transactions
        return _Batch(parsed, content, self)

    def _next_size(self) -> int:
        return LENGTH.size + int(LENGTH.unpack_from(self._content, self._position)[0])


class _Batch:
    def __init__(self, parsed: Any, content: bytes, fetch: Batches) -> None:
        self._parsed, self._content, self._fetch = parsed, content, fetch
        self.validate_crc = parsed.validate_crc
        self.base_offset, self.next_offset = parsed.base_offset, parsed.next_offset
        self.producer_id, self.is_transactional = parsed.producer_id, parsed.is_transactional
        self.is_control_batch = False

    def __iter__(self) -> Iterator[Any]:
        """Records may come twice, and aiokafka skips those that it has had."""
        whole = self._parsed
        if self._content[CODEC_AT] & CODEC_MASK:
            whole = self._inflated_if_small()
        if whole is not None:
            try:
                yield from whole
                return
            except UnicodeDecodeError:
                pass  # a header's name, which would otherwise stop the partition for good
        yield from self._streamed()

    def _inflated_if_small(self) -> Any:
        records = self._open().read(WHOLE_BATCH_BYTES)
        if len(records) == WHOLE_BATCH_BYTES:
            return None
        self._fetch.inflated += len(records)
        header = bytearray(self._content[:HEADER_BYTES])
        header[CODEC_AT] &= ~CODEC_MASK
        return DefaultRecordBatch(bytes(header) + records)

    def _open(self) -> BinaryIO:
        codec, payload = self._content[CODEC_AT] & CODEC_MASK, self._content[HEADER_BYTES:]
        if codec not in STREAMED_CODECS:  # snappy inflates about twentyfold at most
            return io.BytesIO(snappy_decode(payload) if codec == SNAPPY else payload)
        import pyarrow  # heavy, but aiokafka's own codecs can't stop partway

        stream = pyarrow.CompressedInputStream(
            pyarrow.BufferReader(payload), STREAMED_CODECS[codec]
        )
        return cast(BinaryIO, stream)

    def _streamed(self) -> Iterator[StreamedRecord]:
        stream, batch = _Reader(self._open()), self._parsed
        for _ in range(RECORD_COUNT.unpack_from(self._content)[0]):
            size = stream.varint()
            end = stream.position + size
            self._fetch.inflated += min(size, 2 * self._fetch.kept_bytes + HEADERS_BYTES)
            stream.read(1)  # the attributes, which are unused
            timestamp = c_int64(batch.first_timestamp + stream.varint()).value  # it may wrap
            if batch.timestamp_type == LOG_APPEND_TIME:
                timestamp = batch.max_timestamp
            offset = batch.base_offset + stream.varint()
            key, _ = stream.field(self._fetch.kept_bytes)
            value, size = stream.field(self._fetch.kept_bytes)
            if value and len(value) < size:
                value = CutValue(value, size)
            headers = stream.headers()
            stream.skip_to(end)
            yield StreamedRecord(offset, timestamp, batch.timestamp_type, key, value, headers)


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

    def varint(self) -> int:
        zigzag = shift = 0
        while (byte := self.read(1)[0]) & 0x80:
            zigzag |= (byte & 0x7F) << shift
            shift += 7
        zigzag |= byte << shift
        return (zigzag >> 1) ^ -(zigzag & 1)

    def field(self, kept_bytes: int) -> tuple[bytes | None, int]:
        """The start of the next field, and its whole size."""
        if (size := self.varint()) < 0:
            return None, 0
        end, start = self.position + size, self.read(min(size, kept_bytes))
        self.skip_to(end)
        return start, size

    def headers(self) -> list[tuple[str, bytes | None]]:
        """It may stop short of the last: a megabyte of zstd can hold billions."""
        headers, room = [], HEADERS_BYTES
        for _ in range(min(self.varint(), HEADERS_BYTES // 2)):
            name, name_size = self.field(room)
            value, value_size = self.field(room)
            if (size := name_size + value_size + 2) <= room:  # with a byte for each length
                headers.append(((name or b"").decode(errors="replace"), value))
                room -= size
        return headers
