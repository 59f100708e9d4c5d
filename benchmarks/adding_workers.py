"""The CPU time of the busiest of 1, 2 and 4 workers, on a backlog of Avro from a source topic.

The workers first serve a few events of every stream, so that their start is not counted. The
backlog is then written in one transaction, and so appears all at once.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import psutil
from confluent_kafka import Producer

from benchmarks.backlog import event_values, looped
from benchmarks.own_topics import SOURCE_PARTITIONS, as_avro
from benchmarks.tables import print_header, print_row
from granulo.pipeline.kafka.cluster import admin_client
from harness.installation import Installation, RunningWorker
from harness.processes import local_kafka, wait_for
from harness.stand_ins import StandInRegistry
from harness.versions import Version, beside_option

WORKERS, PARTITIONS = (1, 2, 4), 4
NAME = "merchant-%06d"
WARM_UP_EVENTS = 10  # of each stream
FLUSH_EVERY = 50_000


class Load(NamedTuple):
    registry: str
    framed: list[bytes]  # each ends with the first stream's name
    streams: int
    events: int

    def values(self) -> Iterator[bytes]:
        names, first = [(NAME % n).encode() for n in range(self.streams)], (NAME % 0).encode()
        turns = looped(self.framed, names, WARM_UP_EVENTS * self.streams + self.events)
        return (value.removesuffix(first) + name for name, value in turns)


def _send(producer: Producer, topic: str, values: Iterator[bytes]) -> None:
    producer.begin_transaction()
    for number, value in enumerate(values, 1):
        producer.produce(topic, value, b"card-%d" % (number % 9973))
        if number % FLUSH_EVERY == 0:
            producer.flush()
    producer.flush()


def _have_equal_shares(workers: list[RunningWorker]) -> bool:
    """Each one's log says which partitions it last took on."""
    shares = (w.log.read_text().rpartition("Serving partitions [")[1:] for w in workers)
    size = PARTITIONS // len(workers)
    return all(said and rest.partition("]")[0].count(",") + 1 == size for said, rest in shares)


def cpu_seconds(site: Installation, version: Version, count: int, load: Load) -> list[float]:
    """Return each worker's, from when the backlog appears until its last prediction."""
    topic, values = f"{site.settings.prefix}-payments", load.values()
    with admin_client(site.settings) as admin:
        admin.create_topics({topic: {"num_partitions": SOURCE_PARTITIONS}}, wait_for_metadata=True)
    variables = (
        f"GRANULO_TOPICS__SOURCES={topic}",
        f"GRANULO_REGISTRY__URL={load.registry}",
        "GRANULO_FIELDS__ID=id",
        "GRANULO_FIELDS__STREAM=merchant",
    )
    workers = [site.worker("env", *variables, version=version) for _ in range(count)]
    wait_for(lambda: _have_equal_shares(workers), "the workers to share the partitions")
    producer = Producer({"bootstrap.servers": site.broker, "transactional.id": topic})
    producer.init_transactions()

    def used() -> list[float]:
        return [sum(psutil.Process(w.process.pid).cpu_times()[:2]) for w in workers]

    served = 0
    for events in (WARM_UP_EVENTS * load.streams, load.events):
        _send(producer, topic, islice(values, events))
        before, served = used(), served + events
        producer.commit_transaction()
        while site.size(site.names.predictions) < served:
            for worker in workers:
                worker.check()
            time.sleep(0.1)
    return [now - since for now, since in zip(used(), before, strict=True)]


@click.command(context_settings={"show_default": True})
@click.argument("source")
@click.option("--streams", default=1000)
@click.option("--events", default=1_000_000)
@click.option("--repeats", default=3)
@beside_option
def main(source: str, streams: int, events: int, repeats: int, versions: list[Version]) -> None:
    """SOURCE is a table of numbers with a label. The streams take turns, and each reads it."""
    with (
        tempfile.TemporaryDirectory() as folder,
        local_kafka(Path(folder)) as broker,
        StandInRegistry() as registry,
    ):
        framed = list(as_avro(event_values(source), registry, merchant=NAME % 0))
        load = Load(registry.url, framed, streams, events)

        def measure(version: Version, count: int) -> tuple[float, float]:
            with ExitStack() as stack:
                site = Installation(broker, Path(folder), PARTITIONS, stack)
                seconds = cpu_seconds(site, version, count, load)
            return max(seconds), sum(seconds)

        rounds = [[[measure(v, n) for n in WORKERS] for v in versions] for _ in range(repeats)]
    for version, medians in zip(versions, np.median(rounds, axis=0), strict=True):
        print_header(version.name, "Busiest, in CPU seconds", "÷ one worker", "All together")
        for count, (most, total) in zip(WORKERS, medians, strict=True):
            print_row(count, f"{most:.1f}", f"{most / medians[0, 0]:.2f}", f"{total:.1f}")


if __name__ == "__main__":
    main()
