"""Writing records in a form that their topic takes.

A worker may not have the right to read a topic's limits, so it finds them by what is refused. A
partition has one batch on its way at a time, so sending one again keeps the order.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence

from aiokafka import AIOKafkaProducer, errors

from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.kafka.batching import BATCH_BYTES, RecordBatch

log = logging.getLogger(__name__)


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
        shorten: Callable[[Record], Record | None] = lambda _: None,
        patience: float | None = None,
    ) -> None:
        """It uses the first of `codecs` that Kafka takes, and waits `patience` seconds for a batch.

        `shorten` makes a record smaller, or gives None if it can't.
        """
        self._topic, self._codecs, self._shorten, self._patience = topic, codecs, shorten, patience
        self._batch_bytes = BATCH_BYTES
        self._needs_keys = self._has_shortened = False

    async def write(self, producer: AIOKafkaProducer, partition: int, records: Records) -> None:
        """Return once the broker has them all. Calls for one partition must not overlap."""
        while records:
            codecs, has_keys = self._codecs, self._needs_keys  # other partitions may change these
            batch = RecordBatch(records, codecs[0], self._batch_bytes, has_keys)
            try:
                if not (count := batch.record_count()):
                    raise errors.MessageSizeTooLargeError
                async with asyncio.timeout(self._patience):
                    await (await producer.send_batch(batch, self._topic, partition=partition))
                records = records[count:]
            except TOO_LARGE:
                if count > 1:
                    self._batch_bytes = min(self._batch_bytes, batch.size() // 2)
                elif shorter := self._shorten(records.record(0)):
                    self._report_shortening()
                    await self.write(producer, partition, Records.of([shorter]))
                    records = records[1:]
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
