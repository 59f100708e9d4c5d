"""Driving the processor from a source, in process."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from operator import itemgetter
from typing import NamedTuple, TypeVar

import numpy as np
import orjson

from granulo.backtesting.amounts import Amounts
from granulo.backtesting.history import History
from granulo.backtesting.numbering import StepNumbers, StreamNumbers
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
    numbers: StepNumbers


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
        amount: str | None = None,
        keeps_history: bool = False,
    ) -> None:
        announce_compiling()
        self.reader = Reader(source)
        self.events = self.hidden_labels = self._stray_labels = 0
        self.drifts: list[Alert] = []
        self.problems: list[Alert] = []  # of data quality
        self.amounts = None if amount is None else Amounts(amount, source.features)
        # These three are whole only after `count_pending`. The last grows with the run.
        self.totals = Totals(settings.decision.threshold if settings.decision else None)
        self.traffic = Traffic()
        self.history = History() if keeps_history or any(source.changes()) else None
        self._numbers: defaultdict[Hashable, StreamNumbers] = defaultdict(StreamNumbers)
        self._pending: dict[Hashable, list[Scored]] = {}  # by shape
        self._shapes: dict[Hashable, Hashable] = {}  # of those, by stream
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
        if self.amounts:
            self.amounts.check()

    def _why_none(self) -> str:
        if not self._processors and not self.reader.rejected:
            return ": nothing was read from it"
        if self.reader.source.is_verbatim and not self.settings.paths:
            return (
                '. An event keeps its values under "features"; for JSON of another shape, such as '
                "flat records, add --set fields.features='*'"
            )
        return "; the warnings above say why" if self.reader.rejected else "; check `fields`"

    def feed(
        self, block: Block, most_rows: Callable[[], float] = lambda: BLOCK_ROWS
    ) -> Iterator[Step]:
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
                outputs = processor.process(own := records[rows])
                step = Step(own, outputs, StepNumbers(outputs.batches, self.events))
                self.events = step.numbers.events
                self._score(step, partition, run.hidden_label[rows] if hides_labels else None)
                self._note(step, run.lines[rows])
                self._unmatched.note(step.outputs, run.hidden_label)
                if time_name := self.reader.source.table.time:
                    for stream in processor.streams.values():
                        stream.schema.time_name = time_name
                yield step
        self.count_pending()

    def count_pending(self) -> None:
        for scored in map(Scored.joined, self._pending.values()):
            places, amounts = self.totals.places(scored.classes), np.zeros(len(scored.numbers))
            if self.amounts:
                amounts = self.amounts.by_event[scored.numbers]
            self.totals.add(scored, places, amounts)
            self.traffic.add(scored, self.events)
            if self.history:
                self.history.add(scored, places)
        self._pending, self._shapes = {}, {}

    def _note(self, step: Step, lines: Ints) -> None:
        """Note what was refused or reported. An alert's `at` is its event within the run."""
        self._stray_labels += step.outputs.stray_labels
        for letter in (orjson.loads(record.value or b"") for record in step.outputs.dead_letters):
            source = letter.get("source")
            where = " (in {topic}, partition {partition})".format(**source) if source else ""
            line = lines[step.records.offsets.searchsorted(letter["offset"])]
            self.reader.reject(int(line), letter["reason"] + where)
        alerts = [orjson.loads(record.value or b"") for record in step.outputs.alerts]
        expected = "no_labels" if self.reader.source.is_unlabelled else None
        for alert in alerts:
            if alert["type"] == "data_quality" and alert["problem"] != expected:
                self.problems.append(alert | {"at": step.numbers.at(alert["offset"])})
        drifts = [alert for alert in alerts if alert["type"] == "drift"]
        batches = zip(step.outputs.batches, step.numbers.by_batch, strict=True)
        events = (int(now[drift.row]) for batch, now in batches for drift in batch.result.drifts)
        timed = (drift | {"at": at} for drift, at in zip(drifts, events, strict=True))
        self.drifts += sorted(timed, key=itemgetter("at"))

    def _score(self, step: Step, partition: int, hidden: Packed | None) -> None:
        rows = step.outputs.batches, step.numbers.by_batch, step.numbers.offsets
        for batch, now, offsets in zip(*rows, strict=True):
            stream = partition, batch.stream
            numbers = self._numbers[stream].of(batch, now)
            scored = Scored.of(batch, now, numbers)
            if self.amounts:
                self.amounts.add(batch, numbers)
            if hidden:
                scored = self._unhidden(scored, hidden[step.records.offsets.searchsorted(offsets)])
            # A stream's batches must be counted in order, or a correction could precede its label.
            if self._shapes.get(stream, shape := scored.shape) != shape:
                self.count_pending()
            self._shapes[stream] = shape
            self._pending.setdefault(shape, []).append(scored)
            if len(self._pending[shape]) == MOST_PENDING:
                self.count_pending()

    def _unhidden(self, scored: Scored, hidden: Packed) -> Scored:
        rows = np.flatnonzero(hidden.is_given & ~scored.is_repeat)
        self.hidden_labels += len(rows)
        if self.settings.labels.settle_silence:  # they are scored as that, when it is due
            return scored
        return scored.with_hidden_labels(rows, hidden[rows].tolist())
