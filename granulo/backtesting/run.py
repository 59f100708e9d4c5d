"""Driving the processor from a source, in process."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import orjson
from msgspec.structs import replace

from granulo.backtesting.totals import Totals
from granulo.backtesting.traffic import Traffic
from granulo.cli.progress import Reader
from granulo.models.arrays import NONE
from granulo.pipeline.decoding.records import without_typed
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.events import Event
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.outputs.alerts import Alert, alerts_of, as_alert
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.model_files import read_warm_starts
from granulo.pipeline.stream import Stream
from granulo.pipeline.warm_up import compile_models
from granulo.producers.source import Row, Source

BATCH_BYTES = 2**20  # as a worker's fetch
VALUE_BYTES = 20  # about what a feature would take in it


class Step(NamedTuple):
    """A batch of one partition."""

    outputs: Outputs
    batches: list[ScoredBatch]  # with hidden labels put back, and events numbered within the run


class Backtest:
    def __init__(
        self,
        source: Source,
        settings: ProcessorSettings,
        stream: str | None,
        readers: Readers | None = None,
    ) -> None:
        compile_models(settings)
        self.reader = Reader(source)
        self.events = self.hidden_labels = self._stray_labels = 0
        self.drifts: list[Alert] = []
        self.problems: list[Alert] = []  # of data quality
        self.totals, self.traffic = Totals(), Traffic()
        # A table or a generator gives events in Granulo's own form.
        self.settings = (
            settings
            if source.is_verbatim
            else settings.model_copy(update={"fields": None, "format": None})
        )
        self._readers = readers if readers and source.is_verbatim else Readers(self.settings)
        self._saved = read_warm_starts(settings)
        self._processors: dict[int, Processor] = {}
        self._key = os.fsencode(stream or source.name)

    @property
    def streams(self) -> list[Stream]:
        return [s for processor in self._processors.values() for s in processor.streams.values()]

    @property
    def orphans(self) -> int:
        """Those that no stream has counted, since they never reached one or are waiting still."""
        held = sum(len(processor.strays) for processor in self._processors.values())
        return self._stray_labels + held + sum(len(stream.join.early) for stream in self.streams)

    @property
    def stream(self) -> Stream:
        """The only one."""
        streams = self.streams
        if len(streams) != 1:
            raise PipelineError(
                f"This needs one stream, and {self.reader.source.name} ends with {len(streams)}. "
                "Choose one with kafka:TOPIC,key=KEY or kafka:TOPIC,partition=N."
            )
        return streams[0]

    @property
    def decision_class(self) -> int:
        decision = self.settings.decision
        return self.totals.classes.get(decision.label, NONE) if decision else NONE

    def steps(self, most_rows: Callable[[], float] = lambda: np.inf) -> Iterator[Step]:
        batch: list[Row] = []
        size, limit = 0, most_rows()
        for row in self.reader.rows():
            batch.append(row)
            event = row.event
            size += VALUE_BYTES * (len(event.values) if isinstance(event, Event) else 0)
            size += len(event) if isinstance(event, bytes) else VALUE_BYTES
            if size >= BATCH_BYTES or len(batch) >= limit:
                yield from self.feed(batch)
                batch, size, limit = [], 0, most_rows()
        yield from self.feed(batch)
        if not self.events:
            raise PipelineError(f"{self.reader.source.name} has no usable event{self._why_none()}")

    def _why_none(self) -> str:
        if not self._processors and not self.reader.rejected:
            return ": nothing was read from it"
        if self.reader.source.is_verbatim and not self.settings.paths:
            return (
                '. An event keeps its values under "features"; for JSON of another shape, such as '
                "flat records, add --set fields.features='*'"
            )
        return "; the warnings above say why" if self.reader.rejected else "; check `fields`"

    def feed(self, rows: list[Row]) -> list[Step]:
        by_partition: defaultdict[int, list[Row]] = defaultdict(list)
        for row in rows:
            by_partition[row.origin.partition if row.origin else 0].append(row)
        return [self._process(partition, rows) for partition, rows in by_partition.items()]

    def _process(self, partition: int, rows: list[Row]) -> Step:
        if partition not in self._processors:
            self._processors[partition] = Processor(
                self.settings, partition, saved=self._saved, readers=self._readers
            )
        processor = self._processors[partition]
        records, offset, by_offset = list[Record](), processor.offset, {}
        for row in rows:
            # A topic's records keep their offsets, unless some have been added or reordered.
            offset = max(offset, row.line) if row.origin else offset
            records.append(row.record(offset, self._key))
            by_offset[offset] = row
            offset += 1

        self._readers.fetch(self._readers.unknown(without_typed(records)[0]))
        outputs = processor.process(records)
        self._stray_labels += outputs.stray_labels
        for letter in (orjson.loads(one.value) for one in outputs.dead_letters):
            where = (
                " (in {topic}, partition {partition})".format(**letter["source"])
                if "source" in letter
                else ""
            )
            self.reader.reject(by_offset[letter["offset"]].line, letter["reason"] + where)
        alerts = (orjson.loads(one.value) for one in outputs.alerts)
        self.problems += [alert for alert in alerts if alert["type"] == "data_quality"]
        hidden = {offset: row.hidden_label for offset, row in by_offset.items() if row.hidden_label}
        return Step(outputs, [self._score(batch, partition, hidden) for batch in outputs.batches])

    def _score(self, batch: ScoredBatch, partition: int, hidden: dict[int, str]) -> ScoredBatch:
        """A stream's own numbers go on from a saved model's, and start again at a reset."""
        self.events += batch.count_events()
        shift = self.events - batch.events
        repeats = {row: replace(e, number=e.number + shift) for row, e in batch.repeats.items()}
        batch = batch._replace(events=self.events, repeats=repeats)
        if batch.result.drifts:
            self.drifts += [as_alert(n, partition) for n in alerts_of(batch) if n.type == "drift"]
        if hidden:
            offsets = ((row, r.offset) for row, r in enumerate(batch.records) if row not in repeats)
            truths = {row: hidden[offset] for row, offset in offsets if offset in hidden}
            self.hidden_labels += len(truths)
            if self.settings.labels.default is None:  # or they are scored as that, when it is due
                batch = _with_labels(batch, truths)
        self.totals.add(batch)
        self.traffic.add(batch)
        return batch


def _with_labels(batch: ScoredBatch, by_row: dict[int, str]) -> ScoredBatch:
    classes, labels = {name: index for index, name in enumerate(batch.classes)}, batch.result.labels
    for row, name in by_row.items():
        labels[row] = classes.setdefault(name, len(classes))
    return batch._replace(classes=list(classes))
