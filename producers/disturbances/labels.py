"""Labels that are wrong, hidden or late."""

from collections import deque
from itertools import count
from random import Random

from granulo.pipeline.decoding.events import Event, Label
from granulo.producers.disturbances.events import each
from granulo.producers.source import Row, Rows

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


def delay(rows: Rows, events: int) -> Rows:
    """Send each label in a record of its own, after this many further events."""
    waiting: deque[tuple[int, Row]] = deque()
    numbers = count(1)

    def step(row: Row, event: Event) -> list[Row]:
        number = next(numbers)
        if event.label:
            event.id = f"event-{number}" if event.id is None else event.id
            late, event.label = Label(event.id, event.label), None
            waiting.append((number + events, row._replace(event=late, is_added=True)))
        return [row, waiting.popleft()[1]] if waiting and waiting[0][0] <= number else [row]

    yield from each(rows, (Event,), step)
    yield from (row for _, row in waiting)
