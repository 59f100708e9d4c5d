"""How long a killed worker's streams go unserved, with much state and the default settings."""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

import click
import orjson

from benchmarks.backlog import fill
from harness.installation import Installation, RunningWorker
from harness.processes import local_kafka, wait_for

PARTITIONS = 4
STREAMS = 100  # on each partition
FEATURES = 40
ROUND_EVENTS = 10_000  # on each partition


def events(partition: int) -> Iterator[tuple[bytes, bytes]]:
    """Most wait for a label that never comes, which is the quickest way to much state."""
    chance = random.Random(partition)
    for number in count():
        side = chance.randrange(3)
        event = {"id": number, "features": [chance.gauss(side, 1) for _ in range(FEATURES)]}
        label = {"label": side} if chance.random() < 0.25 else {}
        yield b"s%d-%d" % (partition, number % STREAMS), orjson.dumps(event | label)


class Failover:
    def __init__(self, site: Installation) -> None:
        self._site = site
        self._events = [events(partition) for partition in site.partitions]

    def serve(self, each: int) -> None:
        """Send that many events to each partition, and wait for their predictions."""
        site = self._site
        wanted = site.size(site.names.predictions) + each * PARTITIONS
        for partition, entries in enumerate(self._events):
            fill(site.broker, site.names.events, partition, islice(entries, each))
        wait_for(lambda: site.size(site.names.predictions) >= wanted, "the predictions", 300)

    def kill(self, worker: RunningWorker, then_start: bool) -> str:
        """Everything is stored by then, so no repeat can be taken for a new prediction."""
        size, began = stored_bytes(worker), time.monotonic()
        worker.process.kill()
        if then_start:
            self._site.worker()
        self.serve(STREAMS)
        return f"{size / 1e6:.0f} MB, every stream served after {time.monotonic() - began:.1f} s"


def stored_bytes(worker: RunningWorker) -> float:
    wait_for(lambda: not worker.total("granulo_checkpoint_age_seconds"), "a checkpoint")
    return worker.total("granulo_state_bytes")


@click.command()
@click.option("--megabytes", default=100, help="Of stored state, on each of two workers.")
def main(megabytes: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        broker = stack.enter_context(local_kafka(Path(folder)))
        site = Installation(broker, Path(folder), PARTITIONS, stack)
        first, second = workers = site.worker(), site.worker()
        failover = Failover(site)
        while min(worker.total("granulo_state_bytes") for worker in workers) < megabytes * 1e6:
            failover.serve(ROUND_EVENTS)
            for worker in workers:
                stored_bytes(worker)
        print("The other worker takes over:", failover.kill(first, then_start=False))
        print("That one is killed and started again:", failover.kill(second, then_start=True))


if __name__ == "__main__":
    main()
