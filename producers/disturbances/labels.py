"""Labels that are wrong, hidden or late."""

import math
import re
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from operator import itemgetter
from random import Random
from typing import Any

from granulo.pipeline.inputs.events import Event, EventId, Label
from granulo.pipeline.inputs.meanings import as_name, parse_time
from granulo.pipeline.inputs.spans import Span, parse_span
from granulo.producers.disturbances.events import each
from granulo.producers.replay_times import with_times
from granulo.producers.source import Row, Rows, SourceError

REMEMBERED_CLASSES = 1_000


def add_noise(rows: Rows, share: float, chance: Random) -> Rows:
    """Give a share of the events another of the classes seen so far."""
    classes: dict[str, None] = {}

    def step(row: Row, item: Event | Label) -> list[Row]:
        if item.label:
            if len(classes) < REMEMBERED_CLASSES:
                classes[item.label] = None
            if chance.random() < share and len(classes) > 1:
                item.label = chance.choice([other for other in classes if other != item.label])
        return [row]

    return each(rows, (Event, Label), step)


def hidden(row: Row, item: Event | Label) -> list[Row]:
    """The id goes too, or the event would wait for a label. A late label goes altogether."""
    if isinstance(item, Label):
        return []
    if item.label:
        row, item.id, item.label = row._replace(hidden_label=item.label), None, None
    return [row]


def hide(rows: Rows, share: float, chance: Random) -> Rows:
    def step(row: Row, item: Event | Label) -> list[Row]:
        return hidden(row, item) if chance.random() < share else [row]

    return each(rows, (Event, Label), step)


def keep_only(rows: Rows, classes: tuple[str, ...]) -> Rows:
    """The other events keep their ids, and so wait for a label that never comes."""
    kept, met, numbers = set(map(as_name, classes)), set[str | None](), count(1)

    def step(row: Row, item: Event | Label) -> list[Row]:
        if item.label in kept:
            met.add(item.label)
        if isinstance(item, Label):
            return [row] if item.label in kept else []
        _give_id(item, next(numbers))
        if item.label and item.label not in kept:
            row, item.label = row._replace(hidden_label=item.label), None
        return [row]

    yield from each(rows, (Event, Label), step)
    for label in sorted(kept - met):
        raise SourceError(f"--only-labels {label} kept no label; spell it as the source does")


def parse_delay(text: str) -> tuple[Span, Span]:
    """The least and the most."""
    try:
        spans = [parse_span(part) for part in re.split(r"\.\.|-", text, maxsplit=1)]
    except ValueError as error:
        raise SourceError(
            f"--delay-labels {text}: {error}; or two of them, as in 1h..30d"
        ) from None
    least, most = spans[0], spans[-1]
    if least.length > most.length or (least.length and least.is_time != most.is_time):
        raise SourceError(
            f"--delay-labels {text}: give the least first, and both in events or in time"
        )
    return least, most


def delay(rows: Rows, least: Span, most: Span, chance: Random) -> Rows:
    """Send each label in a record of its own, after a delay that is even between the two."""
    waiting: list[tuple[float, int, Row]] = []  # a heap, by when each is due
    numbers = count(1)

    def due_before(moment: float) -> list[Row]:
        due = []
        while waiting and waiting[0][0] < moment:
            due.append(heappop(waiting)[2])
        return due

    def with_own_times() -> Iterator[tuple[Any, float | None]]:
        latest = 0.0
        for row in rows:
            if isinstance(row, Row) and isinstance(row.event, Event):
                latest = _time_of(row, row.event, latest) if most.is_time else latest + 1
                yield row, latest
            else:
                yield row, None

    # One event from the future would otherwise release every label.
    leap = most.length / 8 if most.is_time else math.inf
    for (row, own), now in with_times(with_own_times(), itemgetter(1), leap):
        if own is None or now is None:
            yield row
            continue
        event, number = row.event, next(numbers)
        yield from due_before(now)  # there are none if it counts events
        if event.label:
            late, event.label = Label(_give_id(event, number), event.label, event.stream), None
            length = least.length + chance.random() * (
                most.length - least.length + (not most.is_time)
            )
            due = max(own, now) + (length if most.is_time else int(length))
            heappush(waiting, (due, number, row._replace(event=late, is_added=True)))
        yield row
        if not most.is_time:
            yield from due_before(now + 1)
    yield from due_before(math.inf)


def _give_id(event: Event, number: int) -> EventId:
    event.id = f"event-{number}" if event.id is None else event.id
    return event.id


def _time_of(row: Row, event: Event, latest: float) -> float:
    time = parse_time(event.ts) or (row.origin.timestamp / 1000 if row.origin else latest)
    if not time and event.ts is None:
        raise SourceError(
            "--delay-labels in time needs the time of each event: a column of times, or the field "
            "ts. Without one, give it in events"
        )
    return time
