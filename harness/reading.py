"""Reading a partition back quickly, to check what a worker did."""

import asyncio
from collections.abc import Iterator

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition


def read_all(brokers: list[str], topic: str, partition: int) -> Iterator[list[ConsumerRecord]]:
    """All that it holds now, a fetch at a time."""
    tp = TopicPartition(topic, partition)

    async def connect() -> AIOKafkaConsumer:
        consumer = AIOKafkaConsumer(
            bootstrap_servers=brokers, auto_offset_reset="earliest", fetch_max_wait_ms=20
        )
        await consumer.start()
        consumer.assign([tp])
        return consumer

    with asyncio.Runner() as runner:
        consumer = runner.run(connect())
        try:
            end = runner.run(consumer.end_offsets([tp]))[tp]
            while runner.run(consumer.position(tp)) < end:
                yield runner.run(consumer.getmany(timeout_ms=1000)).get(tp, [])
        finally:
            runner.run(consumer.stop())
