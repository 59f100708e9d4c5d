"""What a million waiting events cost a worker, in memory and in writes to the changelog."""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

import click
import orjson
from kafka import KafkaConsumer, TopicPartition

from benchmarks.backlog import fill
from benchmarks.tables import print_header, print_row
from harness.installation import Installation, RunningWorker
from harness.processes import local_kafka, wait_for

FEATURES = 20
BULK_RECORDS = 100_000

Entry = tuple[bytes, bytes]


class Traffic:
    """Events of one stream, and labels for waiting ones that are picked at random."""

    def __init__(self) -> None:
        self._chance, self._numbers = random.Random(0), count()
        self._waiting: list[int] = []

    def event(self) -> Entry:
        self._waiting.append(number := next(self._numbers))
        features = {f"f{i}": round(self._chance.gauss(number % 2, 1), 4) for i in range(FEATURES)}
        return b"s", orjson.dumps({"id": f"e{number}", "features": features})

    def label(self) -> Entry:
        waiting, at = self._waiting, self._chance.randrange(len(self._waiting))
        waiting[at], waiting[-1] = waiting[-1], waiting[at]
        number = waiting.pop()
        return b"s", orjson.dumps({"id": f"e{number}", "label": number % 2})

    def steady(self) -> Iterator[Entry]:
        while True:
            yield self.event()
            yield self.label()


class Run:
    def __init__(self, site: Installation, worker: RunningWorker) -> None:
        self._site, self._worker = site, worker
        self._changelog = KafkaConsumer(bootstrap_servers=site.broker, auto_offset_reset="earliest")
        self._changelog.assign([TopicPartition(site.names.changelog, 0)])

    def send(self, title: str, entries: Iterator[Entry], records: int, rate: float = 0) -> None:
        """Print what that many records cost. `rate` is in bytes a minute; 0 is all at once."""
        site, sent, written, began = self._site, 0, 0, time.monotonic()
        entries = islice(entries, records)
        while some := list(islice(entries, 200 if rate else BULK_RECORDS)):
            fill(site.broker, site.names.events, 0, some)
            sent += sum(len(key) + len(value) for key, value in some)
            written += self._newly_written()
            time.sleep(max(began + 60 * sent / rate - time.monotonic(), 0) if rate else 0)
        wait_for(self._is_stored, "the last checkpoint", 600)
        written += self._newly_written()
        sizes = (
            sent,
            written,
            self._worker.total("granulo_state_bytes"),
            self._worker.memory("VmRSS"),
        )
        waiting = self._worker.total("granulo_waiting_events")
        print_row(
            title, f"{waiting:,.0f}", f"{written / sent:.2f}", *(f"{n / 1e6:.1f}" for n in sizes)
        )

    def _is_stored(self) -> bool:
        served = self._worker.total("granulo_latency_seconds_count")
        is_applied = served >= self._site.size(self._site.names.events)
        return is_applied and not self._worker.total("granulo_checkpoint_age_seconds")

    def _newly_written(self) -> int:
        """It is read as it comes, before Kafka can compact it."""
        size, (partition,) = 0, self._changelog.assignment()
        while self._changelog.position(partition) < self._site.size(partition.topic):
            for record in self._changelog.poll(200).get(partition, []):
                size += len(record.key) + len(record.value or b"")
        return size


@click.command(context_settings={"show_default": True})
@click.option("--waiting", default=1_000_000)
@click.option("--megabytes", default=5, help="Of input a minute, in the paced parts.")
def main(waiting: int, megabytes: int) -> None:
    traffic, rate = Traffic(), megabytes * 1e6
    events, labels = iter(traffic.event, None), iter(traffic.label, None)
    pairs_a_minute = int(rate / sum(len(b"".join(e)) for e in islice(Traffic().steady(), 2)))
    budgets = (
        f"GRANULO_BUDGETS__WAITING_EVENTS={2 * waiting}",
        f"GRANULO_BUDGETS__WAITING_BYTES={2**31}",
    )
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        site = Installation(stack.enter_context(local_kafka(Path(folder))), Path(folder), 1, stack)
        run = Run(site, site.worker("env", *budgets))
        print_header(
            "Input",
            "Waiting",
            "Written ÷ input",
            "Input MB",
            "Written MB",
            "State MB",
            "Resident MB",
        )
        run.send("10,000 events with their labels", traffic.steady(), 20_000)
        run.send("Events alone", events, waiting)
        run.send("A minute of events and labels", traffic.steady(), 2 * pairs_a_minute, rate)
        run.send("A minute of labels alone", labels, int(rate / 28), rate)
        run.send("Events alone, to fill up", events, int(rate / 28))
        run.send("Events and labels, until most are new", traffic.steady(), 3 * waiting)
        run.send("Another minute of events and labels", traffic.steady(), 2 * pairs_a_minute, rate)


if __name__ == "__main__":
    main()
