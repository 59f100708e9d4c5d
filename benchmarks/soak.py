"""One worker's resident memory over many events."""

import math
import statistics
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import click

from benchmarks.backlog import fill
from harness.faults.traffic import PARTITIONS, partition_entries
from harness.installation import Installation
from harness.processes import local_kafka

LOOP_RECORDS = 100_000  # of each partition
SAMPLE_SECONDS = 0.1


@click.command()
@click.option("--events", default=10_000_000, help="The level is taken at a tenth of them.")
def main(events: int) -> None:
    samples: list[tuple[int, int]] = []  # predictions so far, and resident bytes
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        broker = stack.enter_context(local_kafka(Path(folder)))
        site = Installation(broker, Path(folder), PARTITIONS, stack)
        for partition in site.partitions:
            loop = list(islice(partition_entries(0, partition, lines=(0, 1)), LOOP_RECORDS))
            timed = sum(b'"ts"' in (value or b"") for _, value in loop)  # only events have a time
            turns = math.ceil(events / PARTITIONS / timed)
            fill(broker, site.names.events, partition, loop * turns)
        worker = site.worker()
        while (served := site.size(site.names.predictions)) < events:
            samples.append((served, worker.memory("VmRSS")))
            time.sleep(SAMPLE_SECONDS)

    tenth = events // 10
    level = statistics.median(size for at, size in samples if 0.9 * tenth <= at <= 1.1 * tenth)
    print(f"At {tenth:,} events: {level / 1e6:.0f} MB")
    for end in range(2 * tenth, events + 1, tenth):
        most = max(size for at, size in samples if end - tenth < at <= end)
        print(f"Most up to {end:,}: {most / 1e6:.0f} MB, {most / level - 1:+.1%}")


if __name__ == "__main__":
    main()
