"""Filling a topic quickly, so that a consumer can be timed with no producer beside it."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path

from aiokafka import AIOKafkaProducer

from benchmarks.events import values_of
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Disturbances
from harness.batching import Entry, as_batches


def event_values(source: str) -> list[bytes]:
    return values_of(open_source(source, SourceOptions()))


def with_late_labels(path: Path, events: int) -> list[bytes]:
    source = open_source(str(path), SourceOptions())
    return values_of(disturb(source, Disturbances(delay_labels=events)))


def looped(values: list[bytes], keys: Iterable[bytes], count: int) -> Iterator[tuple[bytes, bytes]]:
    """The streams take turns, and each goes through the values in order."""
    keys = list(keys)
    return islice(((key, value) for value in cycle(values) for key in keys), count)


def fill(broker: str, topic: str, partition: int, entries: Iterable[Entry]) -> None:
    async def send() -> None:
        async with AIOKafkaProducer(bootstrap_servers=broker, max_batch_size=2**17) as producer:
            sent = [
                await producer.send_batch(batch, topic, partition=partition)
                for batch in as_batches(producer, entries)
            ]
            await asyncio.gather(*sent)

    asyncio.run(send())
