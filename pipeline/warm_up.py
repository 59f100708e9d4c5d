"""Making the process ready for its first event."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import Any

import orjson
from numba.core import event

from granulo.pipeline.admission import knows
from granulo.pipeline.barrier import take
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.agreement import hashes_of

log = logging.getLogger(__name__)

EVENTS, CORRECTED = 130, 40  # enough for a dozen trees and a store that has to grow; for a refit
EVERY_PATH = {
    "fields": {"stream": "stream", "incumbent": "incumbent"},
    "aggregates": {"own": {"take": "score", "class": "a"}, "total": {"take": "sum", "of": "late"}},
    "labels": {"horizon": "1s"},
    "label_fields": {"entity": "kind"},
}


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
    event.register("numba:compile", _Announcer())  # type: ignore[no-untyped-call]


def warm_up(settings: ProcessorSettings) -> None:
    """Load every kernel that a processor can reach, in a process that is Granulo's own."""
    compile_models(settings)
    collect_rarely()


def compile_models(settings: ProcessorSettings) -> None:
    """Run the chosen models on a few records that take every path, and store the result."""
    announce_compiling()
    chosen = {"model": settings.model, "models": settings.models, "preset": settings.preset}
    own = ProcessorSettings.model_validate(chosen | EVERY_PATH)
    values = map(orjson.dumps, _documents())
    records = Records.of(Record(offset, None, value) for offset, value in enumerate(values))
    processor = Processor(own, keeps_journal=True)
    for part in records[:1], records[1:]:  # the journal starts after a snapshot
        _ = hashes_of(processor.process(part)), processor.take_changes()
    (stream,) = processor.streams.values()
    ticket = {"entity": "k0", "ts": 0, "label": "a"}
    take(stream, Decoder(own).of_own_form([ticket], Record(0, None, None)), 0, 1)
    knows(stream.state, 0)
    column = stream.schema.index["kind", "category"]
    stream.schema.hand_over(column, 0, "new", EVENTS)
    stream.models.forget_category(column, 0)
    for forecaster in stream.models.forecasters.values():
        forecaster.forget_words(stream.schema.index["tags", "text"], b"a\n")
    stream.models.measure_reliance()


def _documents() -> Iterator[dict[str, Any]]:
    """Events, and late labels that name no stream. Then the first labels are corrected."""
    for number in range(EVENTS):
        features = {"x": number, "kind": f"k{number % CORRECTED}", "late": number or None}
        features["tags"] = ["a"]
        yield {"id": number, "stream": "s", "ts": 0, "incumbent": {"a": 0.5}} | features
        yield {"id": number, "label": "ab"[number % 2]}
    yield from ({"id": number, "label": "ba"[number % 2]} for number in range(CORRECTED))
