"""Writing records in a form that their topic takes.

A worker may not have the right to read a topic's limits, so it finds them by what is refused. A
partition has one batch on its way at a time, so sending one again keeps the order.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import cast

from aiokafka import AIOKafkaProducer, errors
from aiokafka.producer.message_accumulator import BatchBuilder

from granulo.pipeline.inputs.records import Entry
from granulo.pipeline.kafka.batching import BATCH_BYTES, REQUEST_BYTES, as_batches

log = logging.getLogger(__name__)

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}  # as a batch names them


# aiokafka doesn't know these two.
class UnsupportedCompressionError(errors.BrokerResponseError):  # type: ignore[misc]
    errno, message = 76, "UNSUPPORTED_COMPRESSION_TYPE"


class InvalidRecordError(errors.BrokerResponseError):  # type: ignore[misc]
    errno, message = 87, "INVALID_RECORD"


TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError
BAD_CODEC = errors.UnsupportedForMessageFormatError, UnsupportedCompressionError
REFUSALS = (*TOO_LARGE, *BAD_CODEC, InvalidRecordError)  # the broker has kept nothing of the batch


class TopicWriter:
    def __init__(
        self,
        topic: str,
        codecs: Sequence[str] = ("none",),
        shorten: Callable[[Entry], Entry | None] = lambda _: None,
        patience: float | None = None,
    ) -> None:
        """It uses the first of `codecs` that Kafka takes, and waits `patience` seconds for a batch.

        `shorten` makes a record smaller, or gives None if it can't.
        """
        self._topic, self._codecs, self._shorten, self._patience = topic, codecs, shorten, patience
        self._batch_bytes = BATCH_BYTES
        self._needs_keys = self._has_shortened = False

    def create_batch(self) -> BatchBuilder:
        return BatchBuilder(self._batch_bytes, CODECS[self._codecs[0]])

    async def write(self, producer: AIOKafkaProducer, partition: int, entries: list[Entry]) -> None:
        """Empties `entries` as the broker takes them. Calls for one partition must not overlap."""
        while entries:
            codecs, has_keys = self._codecs, self._needs_keys  # other partitions may change these
            keyed = (cast(Entry, (entry[0] or b"", *entry[1:])) for entry in entries)
            batch = next(as_batches(self, keyed if has_keys else entries))
            count, size = batch.record_count(), batch.size()
            try:
                if size > REQUEST_BYTES:
                    raise errors.MessageSizeTooLargeError
                async with asyncio.timeout(self._patience):
                    await (await producer.send_batch(batch, self._topic, partition=partition))
                del entries[:count]
            except TOO_LARGE:
                if count > 1:
                    self._batch_bytes = min(self._batch_bytes, size // 2)
                elif shorter := self._shorten(entries[0]):
                    entries[0] = shorter
                    self._report_shortening()
                else:
                    raise
            except BAD_CODEC:
                if len(codecs) == 1:
                    raise
                self._codecs = codecs[1:]
            except InvalidRecordError:  # a compacted topic takes no record without a key
                if has_keys:
                    raise
                self._needs_keys = True

    def _report_shortening(self) -> None:
        if not self._has_shortened:
            self._has_shortened = True
            log.warning("Records that are too large for topic %s are cut short.", self._topic)
