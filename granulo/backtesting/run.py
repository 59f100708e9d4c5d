"""Driving the processor from a source, in process."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import orjson

from granulo.backtesting.scored import Scored
from granulo.backtesting.totals import Totals
from granulo.backtesting.traffic import Traffic
from granulo.backtesting.unmatched import UnmatchedPaths
from granulo.cli.progress import Reader
from granulo.models.arrays import NONE, Ints
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.outputs.alerts import Alert
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.settings import ANY_STREAM, Labels, ProcessorSettings
from granulo.pipeline.storage.model_files import read_model_file, read_warm_starts
from granulo.pipeline.stream import Stream
from granulo.pipeline.warm_up import announce_compiling
from granulo.producers.blocks import BLOCK_ROWS, Block
from granulo.producers.packed import Packed
from granulo.producers.source import Source, StoredColumns

Settings = TypeVar("Settings", bound=ProcessorSettings)

MOST_PENDING = 256  # batches. They are counted together, as counting has a high fixed cost


class Step(NamedTuple):
    """A batch of one partition."""

    records: Records
    outputs: Outputs


def stored_columns(
    settings: ProcessorSettings, stream: str | None = None
) -> Callable[[str], StoredColumns]:
    """For a table to follow the model that its stream starts from."""

    def stored(source_name: str) -> StoredColumns:
        name = stream or source_name
        if not (path := settings.warm_start.get(name) or settings.warm_start.get(ANY_STREAM)):
            return StoredColumns()
        schema = read_model_file(path, name, settings)[1].schema
        return StoredColumns(schema.types, schema.time_name)

    return stored


def without_labels(settings: Settings) -> Settings:
    """For a table that has none, whose events would otherwise all be learned as the default."""
    return settings.model_copy(update={"labels": Labels()})


class Backtest:
    """It holds a run over one source: a processor for each partition, and their streams' totals."""

    def __init__(
        self,
        source: Source,
        settings: ProcessorSettings,
        stream: str | None,
        readers: Readers | None = None,
    ) -> None:
        announce_compiling()
        self.reader = Reader(source)
        self.events = self.hidden_labels = self._stray_labels = 0
        self.drifts: list[Alert] = []
        self.problems: list[Alert] = []  # of data quality
        self.totals, self.traffic = Totals(), Traffic()  # whole only after `count_pending`
        self.counters: list[Callable[[Scored], None]] = [self.totals.add, self.traffic.add]
        self._pending: list[Scored] = []
        # A table or a generator gives events in Granulo's own form. A table has followed `fields`.
        own_form = {"fields": settings.paths if source.features else None, "format": None}
        self.settings = settings if source.is_verbatim else settings.model_copy(update=own_form)
        self._readers = readers if readers and source.is_verbatim else Readers(self.settings)
        self._unmatched = UnmatchedPaths(source, settings)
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
        early = sum(int(stream.join.store.counts.early) for stream in self.streams)
        return self._stray_labels + held + early

    @property
    def stream(self) -> Stream:
        """The only one."""
        streams = self.streams
        if len(streams) != 1:
            raise PipelineError(
                f"This needs one stream, and {self.reader.source.name} ends with {len(streams)}. "
                "Choose one with kafka:TOPIC,key=KEY or kafka:TOPIC,partition=N, or for a file, "
                "leave out fields.stream."
            )
        return streams[0]

    @property
    def decision_class(self) -> int:
        decision = self.settings.decision
        return self.totals.classes.get(decision.label, NONE) if decision else NONE

    def steps(self, most_rows: Callable[[], float] = lambda: BLOCK_ROWS) -> Iterator[Step]:
        for block in self.reader.blocks():
            yield from self.feed(block, most_rows)
        if not self.events:
            raise PipelineError(f"{self.reader.source.name} has no usable event{self._why_none()}")
        self._unmatched.check(self.streams)

    def _why_none(self) -> str:
        if not self._processors and not self.reader.rejected:
            return ": nothing was read from it"
        if self.reader.source.is_verbatim and not self.settings.paths:
            return (
                '. An event keeps its values under "features"; for JSON of another shape, such as '
                "flat records, add --set fields.features='*'"
            )
        return "; the warnings above say why" if self.reader.rejected else "; check `fields`"

    def feed(self, block: Block, most_rows: Callable[[], float]) -> Iterator[Step]:
        for partition, run in block.runs():
            if partition not in self._processors:
                self._processors[partition] = Processor(
                    self.settings, partition, saved=self._saved, readers=self._readers
                )
            processor, start = self._processors[partition], 0
            records = run.records(self._key, processor.offset)
            self._readers.fetch(self._readers.unknown(records))
            hides_labels = run.hidden_label.is_given.any()
            while start < len(run):
                rows = slice(start, start := start + int(most_rows()))
                step = Step(own := records[rows], processor.process(own))
                drifts = self._note(step, run.lines[rows])
                for batch in step.outputs.batches:
                    hidden = None
                    if hides_labels:
                        offsets = batch.values.records.offsets[batch.result.positions]
                        hidden = run.hidden_label[rows][own.offsets.searchsorted(offsets)]
                    self._score(batch, hidden)
                    for drift in islice(drifts, len(batch.result.drifts)):
                        drift["event"] += self.events - batch.events  # within the run
                        self.drifts.append(drift)
                self._unmatched.note(step.outputs, run.hidden_label)
                if time_name := self.reader.source.table.time:
                    for stream in processor.streams.values():
                        stream.schema.time_name = time_name
                yield step
        self.count_pending()

    def count_pending(self) -> None:
        if self._pending:
            scored, self._pending = Scored.joined(self._pending), []
            for count in self.counters:
                count(scored)

    def _note(self, step: Step, lines: Ints) -> Iterator[Alert]:
        """Note what was refused or reported, and give the drifts, in the batches' order."""
        self._stray_labels += step.outputs.stray_labels
        for letter in (orjson.loads(record.value or b"") for record in step.outputs.dead_letters):
            source = letter.get("source")
            where = " (in {topic}, partition {partition})".format(**source) if source else ""
            line = lines[step.records.offsets.searchsorted(letter["offset"])]
            self.reader.reject(int(line), letter["reason"] + where)
        alerts = [orjson.loads(record.value or b"") for record in step.outputs.alerts]
        expected = "no_labels" if self.reader.source.is_unlabelled else None
        problems = (alert for alert in alerts if alert["type"] == "data_quality")
        self.problems += [alert for alert in problems if alert["problem"] != expected]
        return (alert for alert in alerts if alert["type"] == "drift")

    def _score(self, batch: ScoredBatch, hidden: Packed | None) -> None:
        scored = Scored.of(batch, self.events)
        self.events = scored.events
        if hidden:
            rows = np.flatnonzero(hidden.is_given & ~scored.is_repeat)
            self.hidden_labels += len(rows)
            if (
                not self.settings.labels.settle_silence
            ):  # or they are scored as that, when it is due
                scored = scored.with_labels(rows, hidden[rows].tolist())
        pending = self._pending
        if len(pending) == MOST_PENDING or (pending and scored.shape != pending[-1].shape):
            self.count_pending()
        self._pending.append(scored)
