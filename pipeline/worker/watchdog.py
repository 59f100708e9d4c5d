"""Ending a worker that gets nowhere. It has a thread, since the event loop may be what is stuck."""

import logging
import os
import threading
from collections.abc import Hashable, Mapping
from typing import Self

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
UNHEALTHY_SHARE = 0.25  # of the time that it is given

# By what it means if it stands still, a value that changes while all is well. Causes come first.
Signs = Mapping[str, Hashable]


class Watchdog:
    def __init__(self, seconds: float, signs: Signs) -> None:
        self._seconds = seconds
        self._signs = signs
        self._still: dict[tuple[str, Hashable], float] = {}  # for how long each sign has stood
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def show(self, signs: Signs) -> None:
        self._signs = signs

    @property
    def complaint(self) -> str | None:
        return self._still_for(self._seconds * UNHEALTHY_SHARE)

    def _still_for(self, seconds: float) -> str | None:
        return next((sign for (sign, _), still in self._still.items() if still >= seconds), None)

    def _watch(self) -> None:
        # Ticks are counted, not the clock, so a process that was frozen gets its time to recover.
        while not self._done.wait(TICK_SECONDS):
            self._still = {s: self._still.get(s, 0) + TICK_SECONDS for s in self._signs.items()}
            if self._still_for(self._seconds):
                log.error(
                    "%s. Gave up after %g s (stall_seconds). Nothing is lost: the worker resumes "
                    "from its last checkpoint when it is started again.",
                    *(self.complaint, self._seconds),
                )
                os._exit(1)  # an orderly stop would wait for whatever is stuck
