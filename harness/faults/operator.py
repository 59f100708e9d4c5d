"""Somebody who forgets cards, rolls streams back and pauses them, while the faults are injected."""

import random
import threading
from collections import Counter
from collections.abc import Callable

from granulo.operations.commands import read_version, send_command, send_forget
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.erasing import code_of_value
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import ClusterSettings
from granulo.pipeline.storage.changelog import find_stream
from granulo.pipeline.storage.forgotten import Entity
from granulo.producers.source import SourceError
from harness.faults.traffic import CARDS

PAUSE_SECONDS = 3


class Operator(threading.Thread):
    """It goes round: a card is forgotten, then a rollback to any version, a pause and a resumption.

    The rollback is chosen first, so that only the worker can know to leave that card out of it.
    """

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
        card = f"c{self._chance.randrange(CARDS)}"
        send_forget(self._settings, Entity("card", code_of_value(card)))
        if found.versions:
            version = self._chance.choice(found.versions)
            packed = read_version(self._settings, found, version)
            send_command(self._settings, found, Command.ROLLBACK, packed, version.time)
        send_command(self._settings, found, Command.PAUSE)
        self._done.wait(PAUSE_SECONDS)
        send_command(self._settings, found, Command.RESUME)
