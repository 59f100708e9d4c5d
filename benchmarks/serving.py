"""`granulo serve` under a steady load, while a worker goes on learning, and then without Kafka."""

import asyncio
import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.backlog import event_values, fill
from benchmarks.tables import print_header, print_row
from harness import scraping
from harness.installation import Installation
from harness.processes import ENVIRONMENT, free_port, local_kafka, running, wait_for

RATE, CONNECTIONS = 1000, 50  # requests a second, and what they are spread over
LEARNED_RATE = 100  # events a second
LOWEST_PRIORITY = 19
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


async def _load(port: int, bodies: list[bytes], seconds: float) -> list[float]:
    """Each is timed from when it was due, so a stall counts for every request that it holds up."""
    start, latencies = time.perf_counter() + 0.5, []

    async def ask(first: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in range(first, int(RATE * seconds), CONNECTIONS):
            due, body = start + number / RATE, bodies[number % len(bodies)]
            await asyncio.sleep(due - time.perf_counter())
            writer.write(HEAD % len(body) + body)
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(answer)
            latencies.append(time.perf_counter() - due)
        writer.close()

    await asyncio.gather(*map(ask, range(CONNECTIONS)))
    return latencies


def _measure(name: str, port: int, bodies: list[bytes], seconds: float) -> None:
    before = scraping.total(port, "granulo_serve_loads_total")
    latencies = 1000 * np.array(asyncio.run(_load(port, bodies, seconds)))
    swaps = scraping.total(port, "granulo_serve_loads_total") - before
    figures = (f"{figure:.1f}" for figure in np.percentile(latencies, [50, 99, 99.9]))
    print_row(name, f"{len(latencies):,}", f"{swaps:.0f}", *figures)


@click.command()
@click.argument("source")
@click.option("--seconds", default=40.0)
def main(source: str, seconds: float) -> None:
    """The worker has learned SOURCE, and goes on with it again. Its events are the requests."""
    values, port, granulo = event_values(source), free_port(), [sys.executable, "-m", "granulo"]
    with tempfile.TemporaryDirectory() as name, ExitStack() as serving, ExitStack() as cluster:
        folder = Path(name)
        broker = cluster.enter_context(local_kafka(folder))
        site = Installation(broker, folder, 1, cluster)
        fill(broker, site.names.events, 0, ((b"s", value) for value in values))
        worker, flags = site.worker(), ["--broker", broker, "--prefix", site.settings.prefix]
        wait_for(lambda: worker.total("granulo_events_total") >= len(values), "the backlog")
        time.sleep(site.settings.checkpoint_seconds + 1)
        produce = [*granulo, "produce", source, "--loop", "--stream=s", f"--rate={LEARNED_RATE}"]
        cluster.enter_context(running([*produce, *flags], folder / "produce.log", env=ENVIRONMENT))
        neighbours = psutil.Process().children(recursive=True)
        serve = [*granulo, "serve", f"--port={port}", *flags]
        serving.enter_context(running(serve, folder / "serve.log", env=ENVIRONMENT))
        time.sleep(10)
        asyncio.run(_load(port, values, 1))
        print_header("While", "Requests", "Swaps", "Median, ms", "99th percentile", "99.9th")
        _measure("The worker learns", port, values, seconds)
        for thread in (thread for process in neighbours for thread in process.threads()):
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, thread.id, LOWEST_PRIORITY)
        _measure("The same, with the CPU given to it first", port, values, seconds)
        cluster.close()
        _measure("Kafka is away", port, values, seconds)


if __name__ == "__main__":
    main()
