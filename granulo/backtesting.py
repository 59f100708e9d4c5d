"""Driving the processor from a source, in process."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from granulo.progress import Reader
from pipeline.errors import PipelineError
from pipeline.model_files import read_warm_starts
from pipeline.processor import Processor
from pipeline.records import Outputs, Record, Trace
from pipeline.settings import ProcessorSettings
from pipeline.stream import Stream
from pipeline.warm_up import warm_up
from producers.source import Origin, Row, Source

BATCH_BYTES = 2**20  # as a worker's fetch


class Step(NamedTuple):
    """A batch of one partition."""

    outputs: Outputs
    traces: list[Trace]  # with the hidden labels put back


class Backtest:
    def __init__(self, source: Source, settings: ProcessorSettings, stream: str | None) -> None:
        warm_up(settings)
        self.reader = Reader(source)
        self.drifts: list[dict[str, Any]] = []
        self.hidden = 0
        self.right_on_hidden: defaultdict[str, int] = defaultdict(int)
        self._settings = settings
        self._saved = read_warm_starts(settings)
        self._processors: dict[int, Processor] = {}
        self._key = os.fsencode(stream or source.name)

    @property
    def streams(self) -> list[Stream]:
        streams = [s for processor in self._processors.values() for s in processor.streams.values()]
        if not any(stream.events for stream in streams):
            raise PipelineError(f"No event of {self.reader.source.name} could be used")
        return streams

    @property
    def stream(self) -> Stream:
        """The only one."""
        first, *others = self.streams
        if others:
            raise PipelineError(
                f"This needs one stream, and {self.reader.source.name} has several. "
                "Choose one with kafka:TOPIC,key=KEY or kafka:TOPIC,partition=N."
            )
        return first

    def steps(self, most_rows: Callable[[], float] = lambda: np.inf) -> Iterator[Step]:
        batch: list[Row] = []
        size, limit = 0, most_rows()
        for row in self.reader.rows():
            value = row.value
            batch.append(Row(row.line, value, *row[2:]))
            size += len(value)
            if size >= BATCH_BYTES or len(batch) >= limit:
                yield from self.feed(batch)
                batch, size, limit = [], 0, most_rows()
        yield from self.feed(batch)

    def feed(self, rows: list[Row]) -> list[Step]:
        by_partition: defaultdict[int, list[Row]] = defaultdict(list)
        for row in rows:
            by_partition[row.origin.partition if row.origin else 0].append(row)
        return [self._process(partition, rows) for partition, rows in by_partition.items()]

    def _process(self, partition: int, rows: list[Row]) -> Step:
        if partition not in self._processors:
            self._processors[partition] = Processor(self._settings, partition, saved=self._saved)
        processor, plain = self._processors[partition], Origin(partition, self._key, 0, ())
        records, offset, by_offset = [], processor.offset, {}
        for row in rows:
            # A topic's records keep their offsets, unless some have been added or reordered.
            offset = max(offset, row.line) if row.origin else offset
            _, key, timestamp, headers = row.origin or plain
            records.append(Record(offset, key, row.value, timestamp, headers))
            by_offset[offset] = row
            offset += 1

        outputs = processor.process(records)
        for letter in (orjson.loads(value) for _, value in outputs.dead_letters):
            self.reader.reject(by_offset[letter["offset"]].line, letter["reason"])
        alerts = (orjson.loads(value) for _, value in outputs.alerts)
        self.drifts += [alert for alert in alerts if alert["type"] == "drift"]
        hidden = {offset: row.hidden_label for offset, row in by_offset.items() if row.hidden_label}
        return Step(outputs, [self._unhidden(trace, hidden) for trace in outputs.traces])

    def _unhidden(self, trace: Trace, hidden: dict[int, str]) -> Trace:
        if not hidden:
            return trace
        classes = {label: index for index, label in enumerate(trace.classes)}
        rows = [row for row, record in enumerate(trace.records) if record.offset in hidden]
        truths = trace.labels.copy()
        for row in rows:
            truths[row] = classes.setdefault(hidden[trace.records[row].offset], len(classes))
        self.hidden += len(rows)
        for name, guesses in zip(trace.predictors, trace.guesses, strict=True):
            self.right_on_hidden[name] += int((guesses[rows] == truths[rows]).sum())
        return trace._replace(labels=truths, classes=list(classes))
