"""A source's events, as dicts and as JSON."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor
from granulo.producers.blocks import BLOCK_ROWS, DAMAGED, Block, batched
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Disturbances, Source

BATCH = 2000  # records

Event = dict[str, Any]


def values_of(source: Source) -> list[bytes]:
    return list(chain.from_iterable(b[b.kinds != DAMAGED].values() for b in source.blocks))


def events_of(reference: str | Path, **options: Any) -> list[Event]:
    return list(map(orjson.loads, values_of(open_source(str(reference), SourceOptions(**options)))))


def disturbed(events: list[Event], wanted: Disturbances) -> list[bytes]:
    rows = ((line, orjson.dumps(event), None) for line, event in enumerate(events))
    return values_of(disturb(Source("", map(Block.of_rows, batched(rows, BLOCK_ROWS)), ""), wanted))


def as_batches(values: Iterable[bytes], offset: int = 0, key: bytes = b"s") -> list[Records]:
    records = (Record(number, key, value) for number, value in enumerate(values, offset))
    return list(map(Records.of, batched(records, BATCH)))


def send(processor: Processor, values: Iterable[bytes], key: bytes = b"s") -> Iterator[Outputs]:
    return map(processor.process, as_batches(values, processor.offset, key))


def predictions(
    processor: Processor, events: Iterable[Event], key: bytes = b"s"
) -> Iterator[Event]:
    """It takes the events only as it needs them, so there may be millions."""
    for batch in batched(map(orjson.dumps, events), BATCH):
        yield from answers(processor, batch, key)


def answers(
    processor: Processor, values: Iterable[bytes], key: bytes = b"s"
) -> list[dict[str, Any]]:
    made = (outputs.predictions.spans("value") for outputs in send(processor, values, key))
    return [orjson.loads(value or b"") for value in chain.from_iterable(made)]
