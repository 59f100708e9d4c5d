"""Timing programs that read one topic and write another."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from benchmarks.processes import free_port, running, wait_for

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}

Command = Callable[[str, str, str], list[str]]  # from the broker, the input and the output


class Timing(NamedTuple):
    events: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    @property
    def per_cpu_second(self) -> float:
        return self.events / self.cpu_seconds


class Run(NamedTuple):
    sink: str
    processes: list[psutil.Process]
    log: Path

    def is_alive(self) -> bool:
        """True, or else it raises."""
        if any(process.status() == psutil.STATUS_ZOMBIE for process in self.processes):
            raise RuntimeError(f"a contender stopped:\n{self.log.read_text()[-3000:]}")
        return True

    def cpu(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)


def worker(*flags: str) -> Command:
    return lambda broker, source, sink: [
        *(sys.executable, "-m", "granulo", "worker", "--broker", broker, "--prefix", sink),
        *("--set", f"topics.events={source}", "--set", f"topics.predictions={sink}"),
        *("--metrics-port", str(free_port()), *flags),
    ]


def peer(module: str) -> Command:
    return lambda *arguments: [sys.executable, "-m", f"benchmarks.peers.{module}", *arguments]


class Contest:
    def __init__(self, broker: str, folder: Path, partitions: int = 1) -> None:
        self.broker, self._folder, self._partitions = broker, folder, partitions
        self.source = self.new_topic()
        self._consumer = KafkaConsumer(bootstrap_servers=broker, allow_auto_create_topics=False)

    def new_topic(self) -> str:
        name = f"bench-{secrets.token_hex(4)}"
        with closing(KafkaAdminClient(bootstrap_servers=self.broker)) as admin:
            admin.create_topics(
                {name: {"num_partitions": self._partitions}}, wait_for_metadata=True
            )
        return name

    def size(self, topic: str) -> int:
        partitions = [TopicPartition(topic, number) for number in range(self._partitions)]
        return sum(self._consumer.end_offsets(partitions).values())

    @contextmanager
    def started(self, command: Command, outputs: int = 1, copies: int = 1) -> Iterator[Run]:
        """Yields once that many outputs are out."""
        sink = self.new_topic()
        log = self._folder / f"{sink}.log"
        with ExitStack() as stack:
            stack.callback(self._delete, sink)
            launches = (
                running(
                    command(self.broker, self.source, sink), log, cwd=self._folder, env=ENVIRONMENT
                )
                for _ in range(copies)
            )
            run = Run(
                sink, [psutil.Process(stack.enter_context(each).pid) for each in launches], log
            )
            wait_for(lambda: run.is_alive() and self.size(sink) >= outputs, "outputs", seconds=600)
            yield run

    def time(self, command: Command, seconds: float, warm_up: int = 1, copies: int = 1) -> Timing:
        """From when `warm_up` outputs are out, for `seconds` or until the backlog runs low."""
        most = 0.97 * self.size(self.source)
        with self.started(command, warm_up, copies) as run:
            first, began, cpu_before, peak = self.size(run.sink), time.monotonic(), run.cpu(), 0
            while (
                run.is_alive() and time.monotonic() - began < seconds and self.size(run.sink) < most
            ):
                peak = max(peak, sum(process.memory_info().rss for process in run.processes))
                time.sleep(0.25)
            events = self.size(run.sink) - first
            return Timing(events, time.monotonic() - began, run.cpu() - cpu_before, peak)

    def _delete(self, topic: str) -> None:
        with closing(KafkaAdminClient(bootstrap_servers=self.broker)) as admin:
            admin.delete_topics([topic])
