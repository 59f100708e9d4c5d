"""Making the process ready for its first event."""

import logging

from numba.core import event

from granulo.pipeline.formats.documents import pack
from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings

log = logging.getLogger(__name__)

EVENTS = 20  # enough for the first tree


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            log.info("Compiling the models for this machine. This happens once, in under a minute.")

    def on_end(self, _: event.Event) -> None:
        """numba asks for this too."""


def warm_up(settings: ProcessorSettings) -> None:
    """For a process that is Granulo's own."""
    compile_models(settings)
    collect_rarely()


def compile_models(settings: ProcessorSettings) -> None:
    """Run a few events through the chosen models, and say so if they are not in the cache."""
    chosen = ProcessorSettings(model=settings.model, models=settings.models, preset=settings.preset)
    with event.install_listener("numba:compile", _Announcer()):
        processor = Processor(chosen, keeps_journal=True)
        for number in range(EVENTS):
            asked = {"id": number, "ts": 0, "features": {"x": number}, "incumbent": {"a": 0.5}}
            values = map(pack, (asked, {"id": number, "label": "ab"[number % 2]}))
            sent = (Record(offset, None, value) for offset, value in enumerate(values, 2 * number))
            _ = processor.process(Records.of(sent, is_packed=True)).predictions
        for stream in processor.streams.values():
            stream.models.measure_reliance()
