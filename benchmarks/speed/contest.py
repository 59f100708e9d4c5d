"""Timing programs that read one topic and write another."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from operator import sub
from pathlib import Path
from typing import NamedTuple

import click
import psutil
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from harness.processes import free_port, running, wait_for
from harness.scraping import total
from harness.versions import HERE, Version

SECONDS = 50  # for a worker, which makes ten checkpoints meanwhile
PEER_SECONDS = 15
FASTEST, SPARE_SECONDS = 200_000, 10  # events a second, and for how much longer a backlog lasts
SCRAPE_SECONDS = 5  # as in the Prometheus configuration that comes with Granulo
LOOK_SECONDS = 0.25

seconds_option = click.option(
    "--seconds", default=SECONDS, show_default=True, help="For how long each worker is timed."
)


class Plan(NamedTuple):
    versions: list[Version]
    repeats: int
    seconds: float

    @property
    def backlog(self) -> int:
        """In events."""
        return round(FASTEST * (self.seconds + SPARE_SECONDS))

    @property
    def workers(self) -> dict[str, "Contender"]:
        return {version.name: worker(version=version) for version in self.versions}


class Contender(NamedTuple):
    arguments: Callable[[str, str, str], list[str]]  # from the broker, the input and the output
    is_granulo: bool
    version: Version = HERE


class Timing(NamedTuple):
    events: int
    seconds: float
    cpu_seconds: float
    checkpoints: int  # by the worker that made fewest
    peak_bytes: int

    @property
    def per_cpu_second(self) -> float:
        return self.events / self.cpu_seconds


class Run(NamedTuple):
    sink: str
    processes: list[psutil.Process]
    ports: list[int]  # for metrics; a peer has none
    log: Path

    def is_alive(self) -> bool:
        """True, or else it raises."""
        if any(process.status() == psutil.STATUS_ZOMBIE for process in self.processes):
            raise RuntimeError(f"a contender stopped:\n{self.log.read_text()[-3000:]}")
        return True

    def cpu(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def memory(self) -> int:
        return sum(process.memory_info().rss for process in self.processes)

    def checkpoints(self) -> list[float]:
        return [total(port, "granulo_checkpoints_total") for port in self.ports]


def worker(*flags: str, version: Version = HERE) -> Contender:
    def arguments(broker: str, source: str, sink: str) -> list[str]:
        topics = "--set", f"topics.events={source}", "--set", f"topics.predictions={sink}"
        return ["granulo", "worker", "--broker", broker, "--prefix", sink, *topics, *flags]

    return Contender(arguments, is_granulo=True, version=version)


def peer(module: str, *more: str) -> Contender:
    return Contender(lambda *given: [f"benchmarks.peers.{module}", *given, *more], is_granulo=False)


def with_quix(peers: dict[str, Contender]) -> dict[str, Contender]:
    """None of them, unless Quix Streams is installed."""
    if not find_spec("quixstreams"):
        print("Quix Streams is not installed, so it is left out.", file=sys.stderr)
        return {}
    return peers


class Contest:
    def __init__(self, broker: str, folder: Path, partitions: int = 1) -> None:
        self.broker, self._folder, self.partitions = broker, folder, partitions
        self.source = self.new_topic()
        self.events: int | None = None  # in the source, unless each of its records is one
        self._consumer = KafkaConsumer(bootstrap_servers=broker, allow_auto_create_topics=False)

    def new_topic(self) -> str:
        name = f"bench-{secrets.token_hex(4)}"
        with closing(KafkaAdminClient(bootstrap_servers=self.broker)) as admin:
            admin.create_topics({name: {"num_partitions": self.partitions}}, wait_for_metadata=True)
        return name

    def size(self, topic: str) -> int:
        partitions = [TopicPartition(topic, number) for number in range(self.partitions)]
        return sum(self._consumer.end_offsets(partitions).values())

    @contextmanager
    def started(self, contender: Contender, outputs: int = 1, copies: int = 1) -> Iterator[Run]:
        """Yields once that many outputs are out."""
        sink, (_, python, environment) = self.new_topic(), contender.version
        run = Run(sink, [], [], self._folder / f"{sink}.log")
        with ExitStack() as stack:
            stack.callback(self._delete, sink)
            for _ in range(copies):
                command = [python, "-m", *contender.arguments(self.broker, self.source, sink)]
                if contender.is_granulo:
                    run.ports.append(free_port())
                    command += ["--metrics-port", str(run.ports[-1])]
                launch = running(command, run.log, cwd=self._folder, env=environment)
                run.processes.append(psutil.Process(stack.enter_context(launch).pid))
            wait_for(lambda: run.is_alive() and self.size(sink) >= outputs, "outputs", seconds=600)
            yield run

    def time(
        self, contender: Contender, seconds: float, warm_up: int = 1, copies: int = 1
    ) -> Timing:
        """From when `warm_up` outputs are out, and at most until the backlog is gone.

        A worker's metrics are scraped meanwhile.
        """
        most = seconds if contender.is_granulo else min(seconds, PEER_SECONDS)
        backlog = self.events or self.size(self.source)
        with self.started(contender, warm_up, copies) as run:
            before, peak, looks = run.checkpoints(), 0, 0
            first, began, cpu_before = self.size(run.sink), time.monotonic(), run.cpu()
            while run.is_alive() and time.monotonic() - began < most:
                time.sleep(LOOK_SECONDS)
                peak, looks = max(peak, run.memory()), looks + 1
                if looks % round(SCRAPE_SECONDS / LOOK_SECONDS) == 0:
                    run.checkpoints()
                if self.size(run.sink) >= backlog:
                    break
            events, cpu = self.size(run.sink) - first, run.cpu() - cpu_before
            seconds = time.monotonic() - began
            checkpoints = int(min(map(sub, run.checkpoints(), before), default=0))
            timing = Timing(events, seconds, cpu, checkpoints, peak)
        print(f"A run: {timing.per_cpu_second:,.0f}, for {seconds:.0f} s", file=sys.stderr)
        return timing

    def _delete(self, topic: str) -> None:
        with closing(KafkaAdminClient(bootstrap_servers=self.broker)) as admin:
            admin.delete_topics([topic])
