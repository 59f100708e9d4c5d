"""How long a quiet stream waits, while its worker has a backlog on another partition."""

import asyncio
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks.backlog import fill
from benchmarks.tables import print_header, print_row
from harness.installation import Installation, RunningWorker
from harness.processes import local_kafka

RATE, DISTINCT = 10, 50_000  # quiet events a second; a neighbour's events before they repeat

Features = Callable[[random.Random], dict[str, object]]
# With a backlog that outlasts the run.
NEIGHBOURS: dict[str, tuple[Features, int]] = {
    "8 numbers": (lambda r: {f"x{i}": round(r.random(), 4) for i in range(8)}, 3_000_000),
    "2,000 sparse features": (
        lambda r: {f"x{i}": round(r.random(), 4) for i in r.sample(range(2000), 20)},
        200_000,
    ),
    "50 features of 10,000 categories": (
        lambda r: {f"x{i}": f"c{r.randrange(10_000)}" for i in range(50)},
        200_000,
    ),
}


def _event(features: Features, chance: random.Random) -> bytes:
    return orjson.dumps({"features": features(chance), "label": chance.choice("ab")})


async def _delays(site: Installation, seconds: float) -> list[float]:
    """From when each send was due, until its prediction is read."""
    chance, read_at = random.Random(1), list[float]()
    async with (
        AIOKafkaProducer(bootstrap_servers=site.broker) as producer,
        AIOKafkaConsumer(bootstrap_servers=site.broker) as consumer,
    ):
        consumer.assign([TopicPartition(site.names.predictions, 1)])
        await consumer.seek_to_end()
        due = (time.monotonic() + np.arange(RATE * seconds) / RATE).tolist()

        async def read() -> None:
            while len(read_at) < len(due):
                await consumer.getone()
                read_at.append(time.monotonic())

        reading = asyncio.create_task(read())
        for moment in due:
            await asyncio.sleep(moment - time.monotonic())
            value = _event(NEIGHBOURS["8 numbers"][0], chance)
            await producer.send(site.names.events, value, b"quiet", partition=1)
        await asyncio.wait_for(reading, 120)
    return [read - sent for read, sent in zip(read_at, due, strict=True)]


async def _watched(site: Installation, worker: RunningWorker, seconds: float) -> list[float]:
    """The delays' median and 99th percentile, and the longest time without a checkpoint."""
    measuring, times, seen = asyncio.create_task(_delays(site, seconds)), [], -1.0
    while not measuring.done():
        if (count := await asyncio.to_thread(worker.total, "granulo_checkpoints_total")) != seen:
            times.append(time.monotonic())
            seen = count
        await asyncio.sleep(0.25)
    longest = np.diff([*times, time.monotonic()]).max()
    return [*np.percentile(measuring.result(), [50, 99]), longest]


@click.command()
@click.option("--seconds", default=30.0)
@click.option("--only", default="", help="Just the neighbours with this in their name.")
def main(seconds: float, only: str) -> None:
    print_header("Beside", "Median", "99th percentile", "Longest between checkpoints", "Its rate")
    with tempfile.TemporaryDirectory() as folder, local_kafka(Path(folder)) as broker:
        for name, (features, backlog) in NEIGHBOURS.items():
            if only not in name:
                continue
            with ExitStack() as stack:
                site, chance = Installation(broker, Path(folder), 2, stack), random.Random(0)
                entries = [(b"busy", _event(features, chance)) for _ in range(DISTINCT)]
                fill(broker, site.names.events, 0, islice(cycle(entries), backlog))
                worker = site.worker().serving()
                median, slow, gap = asyncio.run(_watched(site, worker, seconds))
                if (served := worker.total("granulo_events_total")) >= backlog:
                    raise click.ClickException("The backlog ran out. Give fewer --seconds.")
                delays = f"{1000 * median:.0f} ms", f"{1000 * slow:.0f} ms"
                print_row(name, *delays, f"{gap:.1f} s", f"{served / seconds:,.0f}")


if __name__ == "__main__":
    main()
