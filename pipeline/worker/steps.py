"""Applying a fetch in steps, and each step in short slices, between which others have their turn.

A checkpoint can only come between two steps. Each stream in a step has a fixed cost, so a step with
many of them is longer.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from granulo.pipeline.inputs.records import Records
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor

SLICE_SECONDS = 0.02
# A fetch, a send or an HTTP request takes many turns of the event loop, and each would wait out
# another slice of work.
BREATHER_SECONDS = 0.001
STREAM_SECONDS, MOST_STEP_SECONDS = 0.01, 0.5  # a step has the first for each of its streams
LEAST_RECORDS = 4
MOST_GROWTH = 4  # of a step, over the one before


class Slice(NamedTuple):
    outputs: Outputs  # they need not wait for the rest of the step
    seconds: float
    is_last: bool


class Stepper:
    """Sizes each step by the last one's pace, as the models run only once it has been read."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._size, self._aim = LEAST_RECORDS, SLICE_SECONDS

    def slices(self, records: Records) -> Iterator[Slice]:
        """Take one step, from the first of the records that has not been applied."""
        processor = self._processor
        first, spent, streams, is_done = processor.offset, 0.0, 0, False
        while not is_done:
            outputs = Outputs(processor.partition)
            deadline = (started := time.perf_counter()) + SLICE_SECONDS
            if not spent:
                some = records.from_offset(first)[: self._size]
                processor.accept(some, outputs, partial(_is_past, deadline))
            while not (is_done or _is_past(deadline)):
                is_done = not processor.finish_stream(outputs)
                streams += not is_done
            spent += (seconds := time.perf_counter() - started)
            if is_done:
                self._resize(processor.offset - first, streams, spent)
            yield Slice(outputs, seconds, is_done)

    def _resize(self, records: int, streams: int, seconds: float) -> None:
        self._aim = min(max(STREAM_SECONDS * streams, SLICE_SECONDS), MOST_STEP_SECONDS)
        fitting = int(records * self._aim / seconds)
        self._size = max(min(fitting, MOST_GROWTH * self._size), LEAST_RECORDS)


def _is_past(deadline: float) -> bool:
    return time.perf_counter() >= deadline
