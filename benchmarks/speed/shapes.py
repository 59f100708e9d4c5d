"""Generated inputs, with the kinds of traffic that a good average would hide."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
from google.protobuf.message_factory import GetMessageClass

from granulo.pipeline.formats.proto_files import compiled
from granulo.pipeline.formats.schema import Schema

Event = dict[str, Any]

NUMBERS, WIDE = 10, 500  # features
CATEGORIES = 4, 25, 600  # how many values each has
NAMES = [f"x{number}" for number in range(NUMBERS)]
PROTO_FILE = "event.proto"
PROTO = 'syntax = "proto3"; message Event { string label = 1; %s }' % "".join(  # noqa: UP031
    f"double {name} = {number};" for number, name in enumerate(NAMES, start=2)
)


def table(rows: int) -> dict[str, list[Any]]:
    """Numbers, categories and then a label, which is "bad" in about one row in seven."""
    chance = np.random.default_rng(0)
    numbers = chance.normal(size=(NUMBERS, rows)).round(4)
    codes = np.array([chance.integers(count, size=rows) for count in CATEGORIES])
    risk = numbers[0] * numbers[1] + numbers[2] + (codes[1] < 5) + chance.logistic(0, 0.5, rows)
    return {
        **dict(zip(NAMES, numbers.tolist(), strict=True)),
        **{f"kind{n}": [f"k{code}" for code in own] for n, own in enumerate(codes)},
        "label": np.where(risk > 2, "bad", "ok").tolist(),
    }


def _numeric_events(count: int) -> list[Event]:
    columns = table(count)
    return [
        {"features": {name: columns[name][row] for name in NAMES}, "label": label}
        for row, label in enumerate(columns["label"])
    ]


def _edited(edit: Callable[[int, int, float], Any]) -> Callable[[list[Event]], Iterator[Event]]:
    """`edit` takes an event's number, a feature's position and its value."""

    def rewrite(events: list[Event]) -> Iterator[Event]:
        for number, event in enumerate(events):
            features = enumerate(event["features"].items())
            yield event | {"features": {k: edit(number, i, v) for i, (k, v) in features}}

    return rewrite


def labels_late(delay: int, events: Iterable[Event]) -> Iterator[Event]:
    labels = deque[Event]()
    for number, event in enumerate(events):
        yield {"id": number, "features": event["features"]}
        labels.append({"id": number, "label": event["label"]})
        if number >= delay:
            yield labels.popleft()


def _labels_scarce(events: list[Event]) -> Iterator[Event]:
    for number, event in enumerate(events):
        yield {"features": event["features"]} if number % 10 else event


def _foreign(events: list[Event]) -> Iterator[Event]:
    for number, event in enumerate(events):
        outcome = {"class": event["label"], "by": "audit"}
        yield {"order": {"ref": number}, "basket": event["features"], "outcome": outcome}


def _protobuf(events: list[Event]) -> Iterator[bytes]:
    kind = GetMessageClass(compiled(Schema("PROTOBUF", PROTO, {})).message_types_by_name["Event"])
    return (kind(label=one["label"], **one["features"]).SerializeToString() for one in events)


def _widened(events: list[Event]) -> Iterator[Event]:
    noise = np.random.default_rng(1).normal(size=(len(events), WIDE - NUMBERS)).round(4)
    for event, row in zip(events, noise.tolist(), strict=True):
        yield event | {"features": event["features"] | {f"v{i}": v for i, v in enumerate(row)}}


def _sparse(events: list[Event]) -> Iterator[Event]:
    """Each has a few features, which are picked at random."""
    chance, names = random.Random(0), [f"v{i}" for i in range(WIDE)]
    for event in events:
        values = event["features"].values()
        yield event | {"features": dict(zip(chance.sample(names, NUMBERS), values, strict=True))}


class Shape(NamedTuple):
    rewrite: Callable[[list[Event]], Iterable[Event | bytes]] = iter
    fetch: int = 5_000  # records
    streams: int = 1
    settings: Mapping[str, Any] = {}
    share: float = 1  # of the usual number of events

    def entries(self, events: int) -> list[tuple[bytes, bytes]]:
        """The records' keys and values."""
        made = self.rewrite(_numeric_events(events))
        values = (one if isinstance(one, bytes) else orjson.dumps(one) for one in made)
        return [(b"stream-%d" % (n % self.streams), value) for n, value in enumerate(values)]


NESTED = {"fields": {"id": "order.ref", "label": "outcome.class", "features": ["basket"]}}
PROTOBUF = {"schema_file": PROTO_FILE, "fields": {"label": "label"}}
SHAPES = {
    "Records of numbers, with their labels": Shape(),
    "In fetches of 10": Shape(fetch=10),
    "In fetches of one record": Shape(fetch=1, share=0.4),
    "1,000 new streams, interleaved": Shape(streams=1_000),
    "Half the features are categories": Shape(
        _edited(lambda _, i, value: f"c{round(value * 20) % 5}" if i % 2 else value)
    ),
    "One value in ten is missing": Shape(
        _edited(lambda number, i, value: value if (number + 3 * i) % 10 else None)
    ),
    "One feature is an interval": Shape(
        _edited(lambda _, i, value: value if i else [value, value + 0.1])
    ),
    "Nine events in ten have no label": Shape(_labels_scarce),
    "Labels come 100 events late": Shape(partial(labels_late, 100)),
    "Labels come 5,000 events late": Shape(partial(labels_late, 5_000)),
    "Nested JSON, read by `fields`": Shape(_foreign, settings=NESTED),
    "Protobuf": Shape(_protobuf, settings=PROTOBUF),
    f"{WIDE} features": Shape(_widened, share=0.2),
    f"{WIDE} sparse features, {NUMBERS} in each event": Shape(_sparse, share=0.2),
}
