"""The ceiling for this client: parse, serialise and forward in batches, with no model or state."""

import asyncio
import gc
import sys

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.kafka.batching import BATCH_BYTES
from harness.batching import as_batches


async def forward(broker: str, source: str, sink: str) -> None:
    decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
    async with (
        AIOKafkaConsumer(
            source, bootstrap_servers=broker, auto_offset_reset="earliest"
        ) as consumer,
        AIOKafkaProducer(bootstrap_servers=broker, max_batch_size=BATCH_BYTES) as producer,
    ):
        while True:
            for tp, records in (await consumer.getmany(timeout_ms=1000)).items():
                entries = ((record.key, encode(decode(record.value))) for record in records)
                for batch in as_batches(producer, entries):
                    await producer.send_batch(batch, sink, partition=tp.partition)


if __name__ == "__main__":
    gc.freeze()  # tuned as the worker is
    collect_rarely()
    asyncio.run(forward(*sys.argv[1:]))
