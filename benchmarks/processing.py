"""Sending events through a processor, as JSON."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import orjson

from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor

BATCH = 2000  # records

Json = dict[str, Any]


def predictions(processor: Processor, events: Iterable[Json], key: bytes = b"s") -> Iterator[Json]:
    numbered = enumerate(events, start=processor.offset)
    records = (Record(offset, key, orjson.dumps(event)) for offset, event in numbered)
    while batch := Records.of(islice(records, BATCH)):
        yield from (orjson.loads(one.value) for one in processor.process(batch).predictions)
