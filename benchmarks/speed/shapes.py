"""The processor alone, on the kinds of traffic that a good average would hide."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from statistics import median
from typing import Any, NamedTuple

import orjson

from benchmarks.tables import print_header, print_row
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import Fields, ProcessorSettings
from granulo.pipeline.warm_up import warm_up

Event = dict[str, Any]

EVENTS = 20_000
WIDE = 500


def _edited(edit: Callable[[int, int, float], Any]) -> Callable[[list[Event]], Iterator[Event]]:
    """`edit` takes an event's number, a feature's position and its value."""

    def rewrite(events: list[Event]) -> Iterator[Event]:
        for number, event in enumerate(events):
            features = enumerate(event["features"].items())
            yield event | {"features": {k: edit(number, i, v) for i, (k, v) in features}}

    return rewrite


def _labels_late(delay: int, events: list[Event]) -> Iterator[Event]:
    for number, event in enumerate(events):
        yield {"id": number, "features": event["features"]}
        if number >= delay:
            yield {"id": number - delay, "label": events[number - delay]["label"]}


def _labels_scarce(events: list[Event]) -> Iterator[Event]:
    for number, event in enumerate(events):
        yield {"features": event["features"]} if number % 10 else event


def _foreign(events: list[Event]) -> Iterator[Event]:
    for number, event in enumerate(events):
        outcome = {"class": event["label"], "by": "audit"}
        yield {"order": {"ref": number}, "basket": event["features"], "outcome": outcome}


def _widened(events: list[Event]) -> Iterator[Event]:
    """Each event holds the values of those before it too."""
    values = [value for event in events for value in event["features"].values()]
    step = len(events[0]["features"])
    for event, end in zip(events[WIDE:], range((WIDE + 1) * step, len(values), step), strict=False):
        yield event | {"features": {f"v{i}": v for i, v in enumerate(values[end - WIDE : end])}}


def _sparse(events: list[Event]) -> Iterator[Event]:
    """After one event with every feature, each has a few that are picked at random."""
    chance, names = random.Random(0), [f"v{i}" for i in range(WIDE)]
    yield {"features": dict.fromkeys(names, 0)}
    for event in events:
        values = event["features"].values()
        yield event | {
            "features": dict(zip(chance.sample(names, len(values)), values, strict=True))
        }


class Shape(NamedTuple):
    rewrite: Callable[[list[Event]], Iterable[Event]] = iter
    fetch: int = 5_000  # records
    streams: int = 1
    settings: ProcessorSettings = ProcessorSettings()
    events: int = EVENTS


FOREIGN = Fields(id="order.ref", label="outcome.class", features=["basket"])
SHAPES = {
    "Numbers, with their labels": Shape(),
    "In fetches of 10": Shape(fetch=10),
    "In fetches of 1": Shape(fetch=1, events=EVENTS // 4),
    "1,000 new streams, interleaved": Shape(streams=1_000, events=5 * EVENTS),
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
    "Labels come 100 events late": Shape(partial(_labels_late, 100)),
    "Labels come 5,000 events late": Shape(partial(_labels_late, 5_000), events=5 * EVENTS),
    "Nested JSON, read by `fields`": Shape(_foreign, settings=ProcessorSettings(fields=FOREIGN)),
    f"{WIDE} features": Shape(_widened, events=EVENTS // 4),
    f"{WIDE} features, a few in each event": Shape(_sparse, events=EVENTS // 4),
}


def records_of(shape: Shape, values: list[bytes]) -> Records:
    events = [orjson.loads(value) for value in islice(cycle(values), shape.events)]
    return Records.of(
        Record(offset, b"stream-%d" % (offset % shape.streams), orjson.dumps(event))
        for offset, event in enumerate(shape.rewrite(events))
    )


def rate(shape: Shape, records: Records) -> float:
    """Predictions per CPU-second."""
    processor, predictions, start = Processor(shape.settings), 0, time.process_time()
    for first in range(0, len(records), shape.fetch):
        predictions += len(processor.process(records[first : first + shape.fetch]).predictions)
    return predictions / (time.process_time() - start)


def measure(values: list[bytes], repeats: int) -> None:
    warm_up(ProcessorSettings())
    print_header("The processor alone", "Events per CPU-second")
    for name, shape in SHAPES.items():
        records = records_of(shape, values)
        print_row(name, f"{median(rate(shape, records) for _ in range(repeats)):,.0f}")
