"""Timing programs that read one topic and write another."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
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

    def new_topic(self) -> str:
        name = f"bench-{secrets.token_hex(4)}"
        with closing(KafkaAdminClient(bootstrap_servers=self.broker)) as admin:
            admin.create_topics(
                {name: {"num_partitions": self._partitions}}, wait_for_metadata=True
            )
        return name

    def time(self, command: Command, seconds: float, warm_up: int = 1, copies: int = 1) -> Timing:
        """From when `warm_up` outputs are out, for `seconds` or until the backlog runs low."""
        sink = self.new_topic()
        with ExitStack() as stack:
            consumer = stack.enter_context(closing(KafkaConsumer(bootstrap_servers=self.broker)))
            log = self._folder / f"{sink}.log"
            started = [
                running(
                    command(self.broker, self.source, sink), log, cwd=self._folder, env=ENVIRONMENT
                )
                for _ in range(copies)
            ]
            processes = [psutil.Process(stack.enter_context(each).pid) for each in started]

            def size(topic: str) -> int:
                if any(process.status() == psutil.STATUS_ZOMBIE for process in processes):
                    raise RuntimeError(f"a contender stopped:\n{log.read_text()[-3000:]}")
                partitions = [TopicPartition(topic, p) for p in range(self._partitions)]
                return sum(consumer.end_offsets(partitions).values())

            backlog = size(self.source)
            wait_for(lambda: size(sink) >= warm_up, "the first outputs", seconds=600)
            first, began, cpu_before, peak = size(sink), time.monotonic(), _cpu(processes), 0
            while time.monotonic() - began < seconds and size(sink) < 0.97 * backlog:
                peak = max(peak, sum(process.memory_info().rss for process in processes))
                time.sleep(0.1)
            return Timing(
                size(sink) - first, time.monotonic() - began, _cpu(processes) - cpu_before, peak
            )


def _cpu(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
