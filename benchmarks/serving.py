"""`granulo serve` as a replica: how soon a burst shows in it, and how long requests take."""

import asyncio
import http.client
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson
import psutil
from kafka import KafkaProducer

from benchmarks.backlog import event_values, fill, looped
from benchmarks.tables import print_header, print_row
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.processor import Processor
from harness import scraping
from harness.installation import Installation
from harness.processes import ENVIRONMENT, free_port, local_kafka, running, wait_for

RATE, CONNECTIONS = 1000, 50  # requests a second, and what they are spread over
LEARNED_RATE = 100  # events a second
BACKLOG, BACKLOG_SECONDS = 1_000_000, 5
LOWEST_PRIORITY = 19
HEAD = b"POST /predict?stream=s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"

CARDS, PAYMENTS, BURST, BURST_CHANCE = 500, 20_000, 10, 0.004
TRIALS, PATIENT_SECONDS = 100, 10
START = 1_800_000_000

Event = dict[str, Any]


class Cards:
    """A stream of payments in which only the pace on a card tells fraud, and a processor for it."""

    def __init__(self, site: Installation, producer: KafkaProducer) -> None:
        self._topic, self._producer = site.names.events, producer
        self._processor, self._decoder = Processor(site.settings), Decoder(site.settings)
        self._chance, self._now, self._count = random.Random(0), float(START), 0

    def payment(self, card: str, gap: float) -> Event:
        self._now, self._count = self._now + self._chance.expovariate(1 / gap), self._count + 1
        features = {"card": card, "amount": round(self._chance.lognormvariate(3, 1), 2)}
        return {"id": self._count, "ts": round(self._now, 3), "features": features}

    def any_card(self) -> str:
        return f"c{self._chance.randrange(CARDS)}"

    def labelled(self) -> Iterator[Event]:
        while True:
            card, is_burst = self.any_card(), self._chance.random() < BURST_CHANCE
            for _ in range(self._chance.randint(BURST, 2 * BURST) if is_burst else 1):
                label = "fraud" if is_burst else "ok"
                yield self.payment(card, gap=5 if is_burst else 60) | {"label": label}

    def apply(self, events: list[Event]) -> list[Record]:
        """Give them to the processor. Returns the records to send."""
        numbered = enumerate(events, self._processor.offset)
        records = [
            Record(n, b"cards", orjson.dumps(e), int(1000 * time.time())) for n, e in numbered
        ]
        self._processor.process(Records.of(records))
        return records

    def send(self, records: list[Record]) -> None:
        for one in records:
            self._producer.send(self._topic, one.value, one.key, timestamp_ms=one.timestamp)

    def answer(self, event: Event) -> Any:
        stream, values = self._processor.streams["cards"], self._decoder.of_packed([pack(event)])
        previewer = Previewer(stream, is_live=True)
        return orjson.loads(previewer.as_json(values, previewer.predict([values])).data.tobytes())


def _await_answer(server: http.client.HTTPConnection, event: Event, expected: Any) -> None:
    deadline = time.monotonic() + PATIENT_SECONDS
    while time.monotonic() < deadline:
        server.request("POST", "/predict?stream=cards", orjson.dumps(event))
        if (answer := orjson.loads(server.getresponse().read())) == expected:
            return
        time.sleep(0.001)
    raise RuntimeError(f"the answer is {answer}, and should be {expected}")


def _measure_bursts(cards: Cards, port: int) -> None:
    """Each is timed from just before its first payment is given to the producer."""
    delays, chances = [], []
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
        for _ in range(TRIALS):
            cards.send(cards.apply(list(islice(cards.labelled(), 50))))
            card = cards.any_card()
            *burst, next_one = (cards.payment(card, gap=5) for _ in range(BURST + 1))
            _await_answer(server, next_one, before := cards.answer(next_one))
            records, after = cards.apply(burst), cards.answer(next_one)
            time.sleep(random.uniform(0.05, 0.3))  # so that it meets any phase of a fetch
            started = time.perf_counter()
            cards.send(records)
            _await_answer(server, next_one, after)
            if after != before:  # or the time would say nothing
                delays.append(1000 * (time.perf_counter() - started))
                chances.append([one["probabilities"].get("fraud", 0) for one in (before, after)])
            cards.send(cards.apply([{"id": one["id"], "label": "fraud"} for one in burst]))
    print_header("Bursts that showed", "Fraud before", "After", "Median, ms", "Longest")
    figures = (f"{figure:.1f}" for figure in np.percentile(delays, [50, 100]))
    print_row(f"{len(delays)} of {TRIALS}", *(f"{c:.3f}" for c in np.mean(chances, 0)), *figures)


async def _load(port: int, bodies: list[bytes], seconds: float) -> tuple[list[float], list[int]]:
    """Returns each request's latency, and the offset that it was answered at.

    Each is timed from when it was due, so a stall counts for every request that it holds up.
    """
    start, latencies, offsets = time.perf_counter() + 0.1, [], []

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
            offsets.append(int(re.findall(rb"Granulo-Offset: (\d+)", head)[0]))
        writer.close()

    await asyncio.gather(*map(ask, range(CONNECTIONS)))
    return latencies, offsets


def _measure(name: str, port: int, bodies: list[bytes], seconds: float) -> None:
    latencies, offsets = asyncio.run(_load(port, bodies, seconds))
    figures = (f"{1000 * figure:.1f}" for figure in np.percentile(latencies, [50, 99, 99.9]))
    print_row(name, f"{np.ptp(offsets) / seconds:,.0f}", *figures)


@click.command()
@click.argument("source")
@click.option("--seconds", default=10.0)
def main(source: str, seconds: float) -> None:
    """The worker has learned SOURCE, and goes on with it again. Its events are the requests."""
    values, port, granulo = event_values(source), free_port(), [sys.executable, "-m", "granulo"]
    with tempfile.TemporaryDirectory() as name, ExitStack() as serving, ExitStack() as cluster:
        folder = Path(name)
        broker = cluster.enter_context(local_kafka(folder))
        site = Installation(broker, folder, 1, cluster)
        producer = cluster.enter_context(closing(KafkaProducer(bootstrap_servers=broker)))
        cards = Cards(site, producer)
        cards.send(cards.apply(list(islice(cards.labelled(), PAYMENTS))))
        fill(broker, site.names.events, 0, ((b"s", value) for value in values))
        worker, flags = site.worker(), ["--broker", broker, "--prefix", site.settings.prefix]
        wait_for(lambda: worker.total("granulo_events_total") >= PAYMENTS + len(values), "learning")
        produce = [*granulo, "produce", source, "--loop", "--stream=s", f"--rate={LEARNED_RATE}"]
        cluster.enter_context(running([*produce, *flags], folder / "produce.log", env=ENVIRONMENT))
        neighbours = psutil.Process().children(recursive=True)
        serve = [*granulo, "serve", f"--port={port}", *flags]
        server = serving.enter_context(running(serve, folder / "serve.log", env=ENVIRONMENT))
        wait_for(lambda: scraping.total(port, "granulo_serve_streams") == 2, "the server")
        _measure_bursts(cards, port)

        print_header("While", "Records a second", "Median, ms", "99th percentile", "99.9th")
        _measure("It follows the traffic", port, values, seconds)
        for thread in chain.from_iterable(process.threads() for process in neighbours):
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, thread.id, LOWEST_PRIORITY)
        _measure("The same, with the CPU given to it first", port, values, seconds)
        worker.process.kill()  # or the server might skip to its checkpoints
        psutil.Process(server.pid).suspend()
        fill(broker, site.names.events, 0, looped(values, [b"s"], BACKLOG))
        psutil.Process(server.pid).resume()
        _measure("It works off a backlog", port, values, BACKLOG_SECONDS)
        wait_for(lambda: not scraping.total(port, "granulo_serve_lag_records"), "the backlog", 600)
        cluster.close()
        _measure("Kafka is away", port, values, seconds)
        if scraping.total(port, "granulo_serve_disagreements_total"):
            raise RuntimeError("the server has disagreed with the worker")


if __name__ == "__main__":
    main()
