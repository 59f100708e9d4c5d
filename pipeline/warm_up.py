"""Making the process ready for its first event."""

import gc
import logging

from numba.core import event

from granulo.pipeline.processor import Processor
from granulo.pipeline.records import Record
from granulo.pipeline.settings import ProcessorSettings

log = logging.getLogger(__name__)

YOUNG_OBJECTS = 50_000  # between two garbage collections


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            log.info("Compiling the models for this machine. This happens once, in under a minute.")

    def on_end(self, _: event.Event) -> None:
        """numba asks for this too."""


def warm_up(settings: ProcessorSettings) -> None:
    """Run an event through the chosen models, and say so if they are not in the cache."""
    chosen = ProcessorSettings(model=settings.model, models=settings.models, preset=settings.preset)
    with event.install_listener("numba:compile", _Announcer()):
        Processor(chosen).process([Record(0, None, b'{"features": [0, 1], "label": "a"}')])
    # Batches make many short-lived objects and no cycles, and numba has left a great many others.
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
