"""Writing a record batch in one piece, in place of aiokafka's call for each record.

The layout is in Kafka's documentation, under "Message Format".
"""

import struct
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import zstandard
from aiokafka.codec import lz4_encode, snappy_encode
from crc32c import crc32c
from isal import isal_zlib

from granulo.models.arrays import Bytes
from granulo.models.runtime.buffers import copy_bytes
from granulo.models.runtime.kernel import brief_entry, kernel
from granulo.pipeline.inputs.records import Records, Table
from granulo.pipeline.inputs.wire import write_field, write_number, write_varint
from granulo.pipeline.kafka.cluster import REQUEST_BYTES

BATCH_BYTES = 512 * 1024  # well within a default broker's 1 MB
FRAME = struct.Struct(">qiibI")  # the first offset, the length, the leader's epoch, magic, a CRC
# The attributes, the last offset's delta, two timestamps, the producer's state, and the count.
CHECKED = struct.Struct(">hiqqqhii")
HEADER_BYTES, UNCOUNTED_BYTES, MAGIC = FRAME.size + CHECKED.size, 12, 2

# In the order of their numbers in a batch, and each at its quickest level.
COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "none": bytes,
    "gzip": partial(isal_zlib.compress, level=1, wbits=31),
    "snappy": snappy_encode,
    "lz4": partial(lz4_encode, level=1),
    "zstd": partial(zstandard.compress, level=1),
}
CODECS = {name: number for number, name in enumerate(COMPRESSORS)}


class RecordBatch:
    """The first of some records, as many as fit. It stands in for aiokafka's `BatchBuilder`.

    It has none if the first is too large for any request. They get the present time: an old one
    would have them deleted, and a future one refused.
    """

    def __init__(self, records: Records, codec: str, most_bytes: int, needs_keys: bool) -> None:
        out = np.empty(REQUEST_BYTES - HEADER_BYTES, np.uint8)
        room, least_key_size = most_bytes - HEADER_BYTES, 0 if needs_keys else -1
        self._count, size = _write(records.data, records.table, least_key_size, room, out)
        self._body = COMPRESSORS[codec](out[:size].tobytes())
        self._size, self._codec = HEADER_BYTES + size, CODECS[codec]
        self._now, self._producer = int(time.time() * 1000), (-1, -1, -1)

    def record_count(self) -> int:
        return self._count

    def size(self) -> int:
        """Return its bytes before compression."""
        return self._size

    def closed(self) -> bool:
        return True

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self._producer = producer_id, epoch, sequence

    def _build(self) -> bytes:
        return self.content()

    def content(self) -> bytes:
        times = self._now, self._now
        head = CHECKED.pack(self._codec, self._count - 1, *times, *self._producer, self._count)
        length = HEADER_BYTES - UNCOUNTED_BYTES + len(self._body)
        checksum = crc32c(self._body, crc32c(head))
        return FRAME.pack(0, length, -1, MAGIC, checksum) + head + self._body


@brief_entry
def _write(
    data: Bytes, table: Table, least_key_size: int, room: int, out: Bytes
) -> tuple[int, int]:
    """Return how many records there was room for, and their bytes. The first may take all `out`."""
    at = 0
    for count, row in enumerate(table):
        key_size = max(row.key_size, least_key_size)
        size = 2 + max(key_size, 0) + max(row.value_size, 0) + row.headers_size
        for number in (count, key_size, row.value_size, row.header_count):
            size += _varint_size(number)
        if at + _varint_size(size) + size > (room if count else len(out)):
            return count, at
        at = write_varint(out, at, size)
        write_number(out, at, 2, 1, 0)  # no attributes, and the batch's own timestamp
        at = write_field(out, write_varint(out, at + 2, count), data, row.key, key_size)
        at = write_field(out, at, data, row.value, row.value_size)
        at = write_varint(out, at, row.header_count)
        at = copy_bytes(out, at, data, row.headers, row.headers + row.headers_size)
    return len(table), at


@kernel
def _varint_size(number: int) -> int:
    size = 1
    while number >= 1 << (7 * size - 1):
        size += 1
    return size
