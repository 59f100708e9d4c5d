"""Applying a fetch in short steps, between which the worker can answer, stop or give way."""

import time
from collections.abc import Iterator
from itertools import islice

from granulo.pipeline.outputs import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.records import InputRecord

STEP_SECONDS = 0.5
LEAST_RECORDS = 32
MOST_GROWTH = 4  # of a step, over the one before


class Stepper:
    """Sizes each step by the last one's pace, as the models run only once it has been read."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._size = LEAST_RECORDS

    def step(self, records: Iterator[InputRecord]) -> Outputs:
        started, first = time.perf_counter(), self._processor.offset
        outputs = self._processor.process(
            _until(started + STEP_SECONDS, islice(records, self._size))
        )
        pace = (self._processor.offset - first) / (time.perf_counter() - started)
        self._size = max(min(int(pace * STEP_SECONDS), MOST_GROWTH * self._size), LEAST_RECORDS)
        return outputs


def _until(deadline: float, records: Iterator[InputRecord]) -> Iterator[InputRecord]:
    """For when the pace drops at once, as with a stream that gains a column with each event."""
    while time.perf_counter() < deadline and (some := list(islice(records, LEAST_RECORDS))):
        yield from some
