"""What a stream holds as it grows, and what a checkpoint writes of it."""

import random
import tracemalloc
from collections import deque
from collections.abc import Iterator
from itertools import islice

from benchmarks.events import Event, predictions
from benchmarks.tables import print_header, print_row
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import Checkpoint, PartName, Parts
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.warm_up import warm_up

VALUES = 1_000_000
CHECKPOINTS, EVENTS_BETWEEN = 200, 100
# The numbers, the categories of 10 values, those of a million, and the events.
SHAPES = (8, 0, 0, 100), (40, 0, 0, 50_000), (25, 10, 5, 150_000), (0, 0, 40, 40_000)


def _events(numbers: int, few: int, many: int) -> Iterator[Event]:
    """Labels are random, so that every granule is made."""
    chance = random.Random(0)
    while True:
        features: Event = {f"x{i}": chance.random() for i in range(numbers)}
        features |= {f"few{i}": f"v{chance.randrange(10)}" for i in range(few)}
        features |= {f"many{i}": f"v{chance.randrange(VALUES)}" for i in range(many)}
        yield {"features": features, "label": chance.choice("ab")}


def _memory(changes: dict[PartName, bytes]) -> int:
    """Of the stream once it is restored and has taken an event. A whole run is slow to trace."""
    tracemalloc.start()
    processor = Processor(ProcessorSettings())
    processor.restore(changes)
    deque(predictions(processor, [{"features": {}, "label": "a"}]), maxlen=0)
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return size


def main() -> None:
    warm_up(ProcessorSettings())
    features = "Numbers", "Categories of 10 values", "Of a million"
    print_header(*features, "Events", "Memory, MB", "Stored, MB", "A checkpoint writes, MB")
    for *shape, count in SHAPES:
        processor, events = Processor(ProcessorSettings(), keeps_journal=True), _events(*shape)
        deque(predictions(processor, islice(events, count)), maxlen=0)
        parts = {name: part for name, part in processor.take_changes().items() if part}
        writer, written = CheckpointWriter(0, "owner", {}, Checkpoint(0, "topic", Parts({}))), 0
        writer.plan(parts, processor.offset)
        stored = writer.size
        for _ in range(CHECKPOINTS):
            deque(predictions(processor, islice(events, EVENTS_BETWEEN)), maxlen=0)
            if processor.changes.is_outweighed:
                writer.stage(processor.changes.take_snapshot(*processor.streams.values()))
            rounds = writer.plan(processor.take_changes(), processor.offset)
            written += sum(len(value or b"") for writes in rounds for value in writes.values())
        sizes = _memory(parts), stored, written / CHECKPOINTS
        print_row(*shape, f"{count:,}", *(f"{size / 1e6:.2f}" for size in sizes))


if __name__ == "__main__":
    main()
