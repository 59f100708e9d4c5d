"""A worker with many streams, and what it writes to each topic."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np

from benchmarks.backlog import event_values, fill, looped
from benchmarks.steady import Route, key_of, send_steadily
from benchmarks.tables import print_header, print_row
from granulo.pipeline.storage.changelog import stored_stream
from granulo.pipeline.storage.snapshots import saved_model
from harness.installation import Installation, RunningWorker
from harness.processes import ENVIRONMENT, local_kafka, wait_for

PARTITIONS, MANY, MANY_RATE = 4, 10_000, 1000
SCRAPE_SECONDS = 5
LOADS = (1, 1000), (1, 20_000), (100, 5000)  # streams, and events a second
TOPICS = "events", "predictions", "changelog", "history"


def _written(folder: Path, topic: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(f"data/{topic}-*/*.log"))


def _send(site: Installation, values: list[bytes], streams: int, events: int) -> None:
    used = min(streams, PARTITIONS)
    for partition in range(used):
        keys = map(key_of, range(partition, streams, used))
        fill(site.broker, site.names.events, partition, looped(values, keys, events // used))


def _finish(site: Installation, worker: RunningWorker) -> None:
    def is_done() -> bool:
        worker.check()
        return site.size(site.names.predictions) >= site.size(site.names.events)

    wait_for(is_done, "the worker", seconds=600)
    worker.process.terminate()
    worker.process.wait()


def _storage(broker: str, folder: Path, values: list[bytes], seconds: int) -> None:
    print_header("Streams", "Events a second", *(f"{name}, bytes an event" for name in TOPICS))
    for streams, rate in LOADS:
        with ExitStack() as stack:
            worker = (site := Installation(broker, folder, PARTITIONS, stack)).worker().serving()
            start, remaining = time.monotonic(), cycle(values)
            for second in range(seconds):
                time.sleep(max(start + second - time.monotonic(), 0))
                _send(site, list(islice(remaining, rate // streams)), streams, rate)
            _finish(site, worker)
        sizes = (_written(folder, getattr(site.names, name)) / rate / seconds for name in TOPICS)
        print_row(streams, f"{rate:,}", *(f"{size:.0f}" for size in sizes))


def _many(broker: str, folder: Path, values: list[bytes], seconds: int) -> None:
    print_header(f"{MANY:,} new streams, at {MANY_RATE:,} events a second", "Result")
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        worker = (site := Installation(broker, folder, PARTITIONS, stack)).worker().serving()
        route = Route(broker, site.names.events, site.names.predictions, PARTITIONS)
        order = np.arange(seconds * MANY_RATE) % MANY
        sending = pool.submit(send_steadily, route, values, order.tolist(), MANY_RATE)
        while not wait([sending], SCRAPE_SECONDS).done:
            worker.total("granulo_state_bytes")
        read_at, peak = sending.result().read_at, worker.memory("VmHWM")
        pause = max(np.diff(read_at[order % PARTITIONS == n]).max() for n in range(PARTITIONS))
        start = time.monotonic()
        worker.process.terminate()
        worker.process.wait()
        print_row("SIGTERM takes", f"{time.monotonic() - start:.1f} s")
        print_row("The longest pause in a partition's predictions", f"{pause:.2f} s")
        # Not the metric, which lacks the streams that are only in the journal. They are all alike.
        state = MANY * len(saved_model(stored_stream(site.settings, "stream-7", None)))
        print_row("Peak memory", f"{peak / 1e6:,.0f} MB, for models of {state / 1e6:,.0f} MB")
        own, read = (_written(folder, name) for name in (site.names.changelog, site.names.events))
        print_row(
            "Written to the changelog", f"{own / 1e6:.0f} MB, for {read / 1e6:.0f} MB of input"
        )
        print_row("`granulo rules` on one stream", _command(site, "rules", "stream-7"))
        start = time.monotonic()
        site.worker().serving(seconds=600)
        print_row("A new worker serves after", f"{time.monotonic() - start:.0f} s")


def _command(site: Installation, *arguments: str) -> str:
    flags, start = ("--broker", site.broker, "--prefix", site.settings.prefix), time.monotonic()
    command = [sys.executable, "-m", "granulo", *arguments, *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{arguments[0]} failed")
    return f"{time.monotonic() - start:.1f} s and {usage.ru_maxrss / 1e3:.0f} MB"


@click.command()
@click.argument("part", type=click.Choice(["storage", "many"]))
@click.argument("source")
@click.option("--seconds", default=60, help="Of each load.")
def main(part: str, source: str, seconds: int) -> None:
    """Each stream gets the events of SOURCE."""
    with tempfile.TemporaryDirectory() as name, local_kafka(folder := Path(name)) as broker:
        if part == "storage":
            _storage(broker, folder, event_values(source), seconds)
        else:
            _many(broker, folder, event_values(source), seconds)


if __name__ == "__main__":
    main()
