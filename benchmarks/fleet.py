"""What history adds to a worker's writes, and a command on one of many streams."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import click

from benchmarks.backlog import event_values, fill, looped
from benchmarks.tables import print_header, print_row
from harness.installation import Installation, RunningWorker
from harness.processes import ENVIRONMENT, local_kafka, wait_for

PARTITIONS, MANY, EVENTS_EACH = 4, 10_000, 20
LOADS = (1, 1000), (1, 20_000), (100, 5000)  # streams, and events a second


def _written(folder: Path, topic: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(f"data/{topic}-*/*.log"))


def _send(site: Installation, values: list[bytes], streams: int, events: int) -> None:
    used = min(streams, PARTITIONS)
    for partition in range(used):
        keys = (b"stream-%d" % number for number in range(partition, streams, used))
        fill(site.broker, site.names.events, partition, looped(values, keys, events // used))


def _finish(site: Installation, worker: RunningWorker) -> None:
    def is_done() -> bool:
        worker.check()
        return site.size(site.names.predictions) >= site.size(site.names.events)

    wait_for(is_done, "the worker", seconds=600)
    worker.process.terminate()
    worker.process.wait()


def _history(broker: str, folder: Path, values: list[bytes], seconds: int) -> None:
    print_header("Streams", "Events a second", "Changelog, MB", "History, MB", "Share")
    for streams, rate in LOADS:
        with ExitStack() as stack:
            worker = (site := Installation(broker, folder, PARTITIONS, stack)).worker().serving()
            start, remaining = time.monotonic(), cycle(values)
            for second in range(seconds):
                time.sleep(max(start + second - time.monotonic(), 0))
                _send(site, list(islice(remaining, rate // streams)), streams, rate)
            _finish(site, worker)
        own, history = (
            _written(folder, name) for name in (site.names.changelog, site.names.history)
        )
        sizes = f"{own / 1e6:.1f}", f"{history / 1e6:.1f}"
        print_row(streams, f"{rate:,}", *sizes, f"{history / own:.0%}")


def _commands(broker: str, folder: Path, values: list[bytes]) -> None:
    with ExitStack() as stack:
        site = Installation(broker, folder, PARTITIONS, stack)
        _send(site, values, MANY, MANY * EVENTS_EACH)
        _finish(site, site.worker())
    size = _written(folder, site.names.changelog)
    print_header(f"On one of {MANY:,} streams, in {size / 1e6:,.0f} MB", "Seconds", "Peak memory")
    flags = "--broker", broker, "--prefix", site.settings.prefix
    for name in ("rules", "rules", "snapshots"):
        command, start = (
            [sys.executable, "-m", "granulo", name, "stream-7", *flags],
            time.monotonic(),
        )
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise click.ClickException(f"{name} failed")
        print_row(f"`{name}`", f"{time.monotonic() - start:.1f}", f"{usage.ru_maxrss / 1e3:.0f} MB")


@click.command()
@click.argument("part", type=click.Choice(["history", "commands"]))
@click.argument("source")
@click.option("--seconds", default=60, help="Of each load.")
def main(part: str, source: str, seconds: int) -> None:
    """Each stream gets the events of SOURCE."""
    with tempfile.TemporaryDirectory() as name, local_kafka(folder := Path(name)) as broker:
        if part == "history":
            _history(broker, folder, event_values(source), seconds)
        else:
            _commands(broker, folder, event_values(source))


if __name__ == "__main__":
    main()
