"""Sending events at a steady rate, and noting when each one's prediction is read."""

import asyncio
import time
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec import Struct
from msgspec.json import Decoder, decode, encode

from granulo.models.arrays import Floats
from granulo.pipeline.garbage import collect_rarely

PATIENCE_SECONDS = 120  # for the last predictions
LINGER_MS = 5  # the default of Kafka's own producer


class Route(NamedTuple):
    broker: str
    source: str
    sink: str
    partitions: int


class Times(NamedTuple):
    due_at: Floats  # not when it was sent, so that a stalled producer hides nothing
    read_at: Floats


class Numbered(Struct):
    id: int


def key_of(stream: int) -> bytes:
    return b"stream-%d" % stream


def send_steadily(route: Route, values: list[bytes], streams: Sequence[int], rate: float) -> Times:
    """An event for each of `streams`."""
    numbered = zip(range(len(streams)), cycle(values), strict=False)
    events = [encode(decode(value) | {"id": number}) for number, value in numbered]
    collect_rarely()  # or this process would pause, too
    return asyncio.run(_send(route, events, streams, rate))


async def _send(route: Route, events: list[bytes], streams: Sequence[int], rate: float) -> Times:
    read_at, number_in = np.full(len(events), np.nan), Decoder(Numbered).decode
    async with (
        AIOKafkaProducer(bootstrap_servers=route.broker, linger_ms=LINGER_MS) as producer,
        AIOKafkaConsumer(bootstrap_servers=route.broker) as consumer,
    ):
        consumer.assign([TopicPartition(route.sink, n) for n in range(route.partitions)])
        await consumer.seek_to_end()

        async def read() -> None:
            unread = len(events)
            while unread:
                fetched, now = await consumer.getmany(timeout_ms=1000), time.monotonic()
                for records in fetched.values():
                    unread -= len(records)
                    read_at[[number_in(record.value).id for record in records]] = now

        reading = asyncio.create_task(read())
        due_at = time.monotonic() + np.arange(len(events)) / rate
        for due, value, stream in zip(due_at.tolist(), events, streams, strict=True):
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            await producer.send(route.source, value, key_of(stream), stream % route.partitions)
        await asyncio.wait_for(reading, PATIENCE_SECONDS)
    return Times(due_at, read_at)
