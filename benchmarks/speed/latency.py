"""From an event's send until its prediction is read, at a steady rate."""

import asyncio
import time
from itertools import cycle
from pathlib import Path

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.backlog import fill
from benchmarks.speed.contest import CHECKPOINTS, Contest, worker
from benchmarks.tables import print_header, print_row
from pipeline.worker.settings import WorkerSettings

RATE = 5_000
SETTLING_SECONDS = 5  # left out, while the broker's JIT warms up
WORKER_SECONDS = (CHECKPOINTS + 1) * WorkerSettings().checkpoint_seconds
KEY = b"stream"


async def _delays(broker: str, source: str, sink: str, values: list[bytes]) -> list[float]:
    """Measured from when each send was due, so that a stalled producer hides nothing."""
    events = round(RATE * (SETTLING_SECONDS + WORKER_SECONDS))
    read_at: list[float] = []
    async with (
        AIOKafkaProducer(bootstrap_servers=broker) as producer,
        AIOKafkaConsumer(sink, bootstrap_servers=broker, auto_offset_reset="earliest") as consumer,
    ):
        await consumer.getone()  # the prediction that showed the worker to be up

        async def read() -> None:
            while len(read_at) < events:
                for records in (await consumer.getmany(timeout_ms=1000)).values():
                    read_at.extend([time.monotonic()] * len(records))

        reading, start = asyncio.create_task(read()), time.monotonic()
        due_at = [start + number / RATE for number in range(events)]
        for due, value in zip(due_at, cycle(values), strict=False):
            if (early := due - time.monotonic()) > 0:
                await asyncio.sleep(early)
            await producer.send(source, value, KEY)
        await asyncio.wait_for(reading, 60)
    delays: list[float] = np.subtract(read_at, due_at).tolist()
    return delays[RATE * SETTLING_SECONDS :]


def measure(broker: str, folder: Path, values: list[bytes], repeats: int) -> None:
    runs = []
    for _ in range(repeats):
        contest = Contest(broker, folder)
        fill(broker, contest.source, 0, [(KEY, values[0])])
        with contest.started(worker()) as run:
            delays = asyncio.run(_delays(broker, contest.source, run.sink, values))
        runs.append(np.percentile(delays, [50, 99, 99.9]))
    print_header("Send to prediction read", "Median", "99th percentile", "99.9th")
    print_row(f"{RATE:,} events a second", *(f"{1000 * s:.0f} ms" for s in np.median(runs, axis=0)))
