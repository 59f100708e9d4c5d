"""Making the process ready for its first event."""

import logging
from functools import cache

import orjson
from numba.core import event

from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import Fields, ProcessorSettings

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


@cache
def announce_compiling() -> None:
    """From now on, say so the first time that a kernel is not in the cache."""
    event.register("numba:compile", _Announcer())


def warm_up(settings: ProcessorSettings) -> None:
    """Load every kernel that a processor can reach, in a process that is Granulo's own."""
    compile_models(settings)
    collect_rarely()


def compile_models(settings: ProcessorSettings) -> None:
    """Run the chosen models on a few records that take every path, and store the result."""
    announce_compiling()
    processor = Processor(
        ProcessorSettings(
            model=settings.model,
            models=settings.models,
            preset=settings.preset,
            fields=Fields(stream="stream"),
        ),
        keeps_journal=True,
    )
    for number in range(EVENTS):
        asked = {"id": number, "stream": "s", "ts": 0, "incumbent": {"a": 0.5}, "x": number}
        label = {"id": number, "label": "ab"[number % 2]}
        documents = enumerate((asked | {"kind": f"k{number}"}, label), processor.offset)
        sent = (Record(offset, None, orjson.dumps(document)) for offset, document in documents)
        _ = processor.process(Records.of(sent)).predictions
        if not number:
            processor.take_changes()  # the journal starts after a snapshot
    for stream in processor.streams.values():
        stream.models.measure_reliance()
        stream.models.forget_category(stream.schema.index["kind", "category"], 0)
