"""Driving the processor from a source, in process."""

import os
from collections.abc import Iterable, Iterator

import orjson

from granulo.progress import Reader
from pipeline.errors import PipelineError
from pipeline.processor import Processor
from pipeline.records import Outputs, Record
from pipeline.settings import ProcessorSettings
from pipeline.stream import Stream
from pipeline.warm_up import warm_up
from producers.source import Row, Source

BATCH_BYTES = 2**20  # as a worker's fetch


class Backtest:
    def __init__(self, source: Source, settings: ProcessorSettings, stream: str | None) -> None:
        warm_up(settings)
        self.reader = Reader(source)
        self.processor = Processor(settings)
        self._key = os.fsencode(stream or source.name)

    @property
    def stream(self) -> Stream:
        for stream in self.processor.streams.values():
            return stream
        raise PipelineError(f"No event of {self.reader.source.name} could be used")

    def batches(self) -> Iterator[Outputs]:
        lines: list[int] = []
        values: list[bytes] = []
        size = 0
        for row in self.reader.rows():
            lines.append(row.line)
            values.append(row.value)
            size += len(values[-1])
            if size >= BATCH_BYTES:
                yield self._process(lines, values)
                lines, values, size = [], [], 0
        yield self._process(lines, values)

    def feed(self, rows: Iterable[Row]) -> Outputs:
        rows = list(rows)
        return self._process([row.line for row in rows], [row.value for row in rows])

    def _process(self, lines: list[int], values: list[bytes]) -> Outputs:
        start = self.processor.offset
        records = [Record(offset, self._key, v) for offset, v in enumerate(values, start=start)]
        outputs = self.processor.process(records)
        for _, value in outputs.dead_letters:
            letter = orjson.loads(value)
            self.reader.reject(lines[letter["offset"] - start], letter["reason"])
        return outputs
