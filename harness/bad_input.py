"""Malformed, oversized and deeply nested records among good ones, under a memory cap."""

import asyncio
import random
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import click
import orjson
from aiokafka import AIOKafkaProducer

from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.warm_up import warm_up
from harness.batching import as_batches
from harness.installation import Installation
from harness.processes import local_kafka, wait_for
from harness.reading import read_all

# The most that one batch is made to hold: about what still fits a default broker, compressed.
BATCH_BYTES = {None: 10**6, "snappy": 10**7, "lz4": 10**8, "gzip": 3 * 10**8, "zstd": 3 * 10**8}
OVERSIZED = b'{"features": {"x": "' + b"x" * 10**6 + b'"}}'
MALFORMED = (b"{", b"[]", b"\xff", b"", b'{"features": {"x": 1e99}}', b'{"features": 7}')
GOOD_PREFIX = b'{"id"'


class Outcome(NamedTuple):
    bad: int
    good: int
    unlettered: int  # bad records without a dead letter that gives their offset and size
    changed: int  # predictions that differ from those without the bad records
    peak_bytes: int


def mixed(chance: random.Random, bad: int, largest: int) -> Iterator[bytes]:
    """One bad record in a hundred is oversized. Those come in a row, after one that is huge."""
    oversized = [b"0" * max(largest, len(OVERSIZED)), *[OVERSIZED] * (bad // 100 - 1)]
    for number in range(bad - len(oversized)):
        if number == bad // 2:
            yield from oversized
        depth = 400_000 if number % 1000 == 0 else chance.randrange(300, 3_000)
        nested = b'{"features": {"x": ' + b"[" * depth + b"]" * depth + b"}}"
        yield chance.choice(MALFORMED) if number % 2 else nested
        side = chance.randrange(2)
        features = {"x": chance.gauss(3 * side, 1), "y": chance.random()}
        yield orjson.dumps({"id": number, "features": features, "label": side})


def send(site: Installation, values: Iterator[bytes], codec: str | None, batch_bytes: int) -> None:
    async def run() -> None:
        async with AIOKafkaProducer(
            bootstrap_servers=site.broker, compression_type=codec, max_batch_size=batch_bytes
        ) as producer:
            while some := [(b"s", value) for value in islice(values, 5_000)]:
                for batch in as_batches(producer, some):
                    await (await producer.send_batch(batch, site.names.events, partition=0))

    asyncio.run(run())


def endure(site: Installation, bad: int, cap_bytes: int, shrink: int = 1) -> Outcome:
    """A fifth of the records goes with each codec, in batches `shrink` times below the most."""
    sizes: list[int | None] = []  # by offset; None for a good record
    good: list[Record] = []

    def noted(values: Iterable[bytes]) -> Iterator[bytes]:
        for value in values:
            if value.startswith(GOOD_PREFIX):
                good.append(Record(len(sizes), b"s", value))
            sizes.append(None if value.startswith(GOOD_PREFIX) else len(value))
            yield value

    for seed, (codec, most) in enumerate(BATCH_BYTES.items()):
        values = mixed(random.Random(seed), bad // len(BATCH_BYTES), most // shrink)
        send(site, noted(values), codec, most // shrink)
    refused = {(offset, size) for offset, size in enumerate(sizes) if size is not None}

    warm_up(site.settings)  # or the compiler's memory would be counted too
    worker = site.worker("prlimit", f"--data={cap_bytes}")

    def is_done() -> bool:
        worker.check()
        return site.size(site.names.predictions) + site.size(site.names.dead_letters) >= len(sizes)

    def published(topic: str) -> Iterator[bytes]:
        return (r.value for records in read_all([site.broker], topic, 0) for r in records)

    wait_for(is_done, "every record's output", 900)
    letters = map(orjson.loads, published(site.names.dead_letters))
    unlettered = refused ^ {(letter["offset"], letter["size"]) for letter in letters}
    undisturbed = set(Processor(site.settings).process(Records.of(good)).predictions.spans("value"))
    changed = undisturbed ^ set(published(site.names.predictions))
    return Outcome(len(refused), len(good), len(unlettered), len(changed), worker.memory("VmHWM"))


@click.command()
@click.option("--bad", default=100_000, help="How many bad records.")
@click.option("--cap", default=512, help="On the worker's heap and stacks, in MB.")
def main(bad: int, cap: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        broker = stack.enter_context(local_kafka(Path(folder)))
        outcome = endure(Installation(broker, Path(folder), 1, stack), bad, cap * 10**6)
    print(f"{outcome.bad:,} bad records, {outcome.unlettered:,} without their dead letter")
    print(f"{outcome.good:,} good records, {outcome.changed:,} changed predictions")
    print(f"Peak resident memory: {outcome.peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
