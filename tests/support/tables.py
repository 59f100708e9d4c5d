"""Writing a small file, and reading it as a source, a row at a time."""

from pathlib import Path
from typing import Any, NamedTuple

import orjson

from granulo.producers.blocks import DAMAGED, Block
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Damaged, Source, TableOptions

UNREADABLE = {}


class Event(NamedTuple):
    """As it would be on a topic. A late label has no features."""

    features: Any = None
    id: Any = None
    label: Any = None
    ts: Any = None
    incumbent: Any = None


class Row(NamedTuple):
    line: int
    event: Event | bytes
    value: bytes
    hidden_label: str | None


def category(text):
    return {"category": text}


def rows_of(source):
    for block in source.blocks:
        rows = (
            block.lines,
            block.kinds,
            block.is_packed,
            block.values(),
            block.hidden_label.tolist(),
        )
        for line, kind, is_packed, value, hidden in zip(*rows, strict=True):
            event = Event(**orjson.loads(value)) if is_packed else value
            yield (
                Damaged(line, value.decode())
                if kind == DAMAGED
                else Row(line, event, value, hidden)
            )


def opened(reference, options=None):
    return rows_of(open_source(reference, options or SourceOptions()))


def json_source(records, block_rows=1000):
    """Of records that are dicts or bytes."""
    values = [r if isinstance(r, bytes) else orjson.dumps(r) for r in records]
    rows = [(line, value, None) for line, value in enumerate(values, start=1)]
    blocks = (Block.of_rows(rows[n : n + block_rows]) for n in range(0, len(rows), block_rows))
    return Source("s", blocks, "", is_verbatim=True)


def read(content, name="data.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(opened(name, SourceOptions(TableOptions(**options))))


def events(content, name="data.csv", **options):
    return [(row.event.features, row.event.label) for row in read(content, name, **options)]


def many(template, count=60, header="x,label"):
    return header + "\n" + "".join(template(i) + "\n" for i in range(count))
