"""Somebody who rolls streams back and pauses them, while the faults are injected."""

import random
import threading
from collections import Counter
from collections.abc import Callable

from granulo.operations.commands import read_version, send_command
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import ClusterSettings
from granulo.pipeline.storage.changelog import find_stream
from granulo.producers.source import SourceError

PAUSE_SECONDS = 3


class Operator(threading.Thread):
    """It goes round: a rollback to any version, a pause, and a resumption."""

    def __init__(
        self, settings: ClusterSettings, streams: Callable[[], dict[str, int]], seed: int
    ) -> None:
        """`streams` gives those that have had events, with their partitions."""
        super().__init__(daemon=True)
        self.failures: Counter[str] = Counter()  # mostly while Kafka is at fault
        self._settings, self._streams, self._chance = settings, streams, random.Random(seed)
        self._done = threading.Event()

    def finish(self) -> None:
        self._done.set()
        if self.is_alive():
            self.join(timeout=120)

    def run(self) -> None:
        while not self._done.wait(PAUSE_SECONDS):
            try:
                self._operate(*self._chance.choice(sorted(self._streams().items())))
            except (PipelineError, SourceError) as error:
                self.failures[" ".join(str(error).split()[:2])] += 1

    def _operate(self, name: str, partition: int) -> None:
        found = find_stream(self._settings, name, partition)
        if found.versions:
            version = self._chance.choice(found.versions)
            packed = read_version(self._settings, found, version)
            send_command(self._settings, found, Command.ROLLBACK, packed, version.time)
        send_command(self._settings, found, Command.PAUSE)
        self._done.wait(PAUSE_SECONDS)
        send_command(self._settings, found, Command.RESUME)
