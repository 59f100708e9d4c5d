"""Workers with their default settings under one prefix, as the benchmarks of failure see them."""

import secrets
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, Self

from kafka import KafkaConsumer, TopicPartition

from granulo.cli.settings import load_settings
from granulo.pipeline.kafka.topics import prepare_topics
from harness import scraping
from harness.processes import free_port, running, wait_for
from harness.versions import HERE, Version


class RunningWorker(NamedTuple):
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    def total(self, metric: str) -> float:
        self.check()
        return scraping.total(self.port, metric)

    def memory(self, field: str) -> int:
        """In bytes, from Linux: VmRSS is resident now, and VmHWM is the most that ever was."""
        self.check()
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition(f"{field}:")[2].split()[0])

    def serving(self, seconds: float = 90) -> Self:
        wait_for(lambda: "Serving" in self.log.read_text(), "the worker", seconds)
        return self

    def check(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"the worker stopped:\n{self.log.read_text()[-3000:]}")


class Installation:
    def __init__(self, broker: str, folder: Path, partitions: int, stack: ExitStack) -> None:
        self.broker, self.partitions = broker, range(partitions)
        self._folder, self._stack = folder, stack
        flags = {"broker": broker, "prefix": f"bench-{secrets.token_hex(4)}"}
        self.settings = load_settings(flags | {"assignments": [f"topics.partitions={partitions}"]})
        self.names = self.settings.topic_names
        prepare_topics(self.settings)
        self._consumer = stack.enter_context(closing(KafkaConsumer(bootstrap_servers=broker)))

    def worker(self, *launcher: str, version: Version = HERE) -> RunningWorker:
        port = free_port()
        command = [
            *(*launcher, version.python, "-P", "-m", "granulo", "worker", "--broker", self.broker),
            *("--prefix", self.settings.prefix, "--metrics-port", str(port)),
        ]
        log = self._folder / f"worker-{port}.log"
        process = self._stack.enter_context(running(command, log, env=version.environment))
        return RunningWorker(process, port, log)

    def size(self, topic: str) -> int:
        partitions = [TopicPartition(topic, partition) for partition in self.partitions]
        return sum(self._consumer.end_offsets(partitions).values())
