"""From an event's send until its prediction is read, at a steady rate."""

import asyncio
import time
from itertools import cycle
from pathlib import Path

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec.json import decode, encode

from benchmarks.speed.contest import CHECKPOINTS, Contest, worker
from benchmarks.speed.workers import PARTITIONS, STREAMS, WARM_UP_EVENTS, interleave, key_of
from benchmarks.tables import print_header, print_row
from granulo.models.arrays import Floats
from granulo.pipeline.worker.settings import WorkerSettings

RATE = 5_000
SETTLING_SECONDS = 5  # left out, while the broker's JIT warms up
SECONDS = (CHECKPOINTS + 1) * WorkerSettings().checkpoint_seconds


async def _delays(contest: Contest, sink: str, values: list[bytes], streams: int) -> Floats:
    """Measured from when each send was due, so that a stalled producer hides nothing."""
    events, partitions = round(RATE * (SETTLING_SECONDS + SECONDS)), contest.partitions
    read_at = np.full(events, np.nan)
    async with (
        AIOKafkaProducer(bootstrap_servers=contest.broker) as producer,
        AIOKafkaConsumer(bootstrap_servers=contest.broker) as consumer,
    ):
        consumer.assign([TopicPartition(sink, number) for number in range(partitions)])
        await consumer.seek_to_end()

        async def read() -> None:
            unread = events
            while unread:
                fetched, now = await consumer.getmany(timeout_ms=1000), time.monotonic()
                for records in fetched.values():
                    unread -= len(records)
                    read_at[[decode(record.value)["id"] for record in records]] = now

        numbered = [
            encode(decode(value) | {"id": number})
            for number, value in zip(range(events), cycle(values), strict=False)
        ]
        reading = asyncio.create_task(read())
        due_at = time.monotonic() + np.arange(events) / RATE
        for number, (due, value) in enumerate(zip(due_at.tolist(), numbered, strict=True)):
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            stream = number % streams
            await producer.send(contest.source, value, key_of(stream), stream % partitions)
        await asyncio.wait_for(reading, 60)
    delays: Floats = read_at - due_at
    return delays[RATE * SETTLING_SECONDS :]


def percentiles(broker: str, folder: Path, values: list[bytes], streams: int) -> Floats:
    contest, warm_up = Contest(broker, folder, min(streams, PARTITIONS)), streams * WARM_UP_EVENTS
    interleave(contest, values, streams, warm_up)
    with contest.started(worker(), warm_up) as run:
        delays = asyncio.run(_delays(contest, run.sink, values, streams))
    return np.percentile(delays, [50, 99, 99.9])


def measure(broker: str, folder: Path, values: list[bytes], repeats: int) -> None:
    print_header(f"At {RATE:,} events a second", "Median", "99th percentile", "99.9th")
    for name, streams in {"One stream": 1, f"{STREAMS:,} streams": STREAMS}.items():
        runs = [percentiles(broker, folder, values, streams) for _ in range(repeats)]
        print_row(name, *(f"{1000 * seconds:.0f} ms" for seconds in np.median(runs, axis=0)))
