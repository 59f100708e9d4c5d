"""Labels that are wrong, hidden or late."""

from collections import deque
from itertools import count
from random import Random

from granulo.producers.disturbances.events import each_event, is_late_label, label_of
from granulo.producers.source import Event, Row, Rows

REMEMBERED_CLASSES = 1_000


def add_noise(rows: Rows, share: float, chance: Random) -> Rows:
    """Give a share of the events another of the classes seen so far."""
    classes: dict[str, None] = {}

    def step(row: Row, event: Event) -> list[Row]:
        if (label := label_of(event)) is not None:
            if len(classes) < REMEMBERED_CLASSES:
                classes[label] = None
            if chance.random() < share and len(classes) > 1:
                event["label"] = chance.choice([other for other in classes if other != label])
        return [row]

    return each_event(rows, step, late_labels_too=True)


def hidden(row: Row, event: Event) -> list[Row]:
    """The id goes too, or the event would wait for a label. A late label goes altogether."""
    label = label_of(event)
    if label is None or is_late_label(event):
        return [] if label else [row]
    del event["label"]
    event.pop("id", None)
    return [row._replace(hidden_label=label)]


def hide(rows: Rows, share: float, chance: Random) -> Rows:
    def step(row: Row, event: Event) -> list[Row]:
        return hidden(row, event) if chance.random() < share else [row]

    return each_event(rows, step, late_labels_too=True)


def delay(rows: Rows, events: int) -> Rows:
    """Send each label in a record of its own, after this many further events."""
    waiting: deque[tuple[int, Row]] = deque()
    numbers = count(1)

    def step(row: Row, event: Event) -> list[Row]:
        number = next(numbers)
        if label_of(event) is not None:
            if event.get("id") in (None, ""):
                event["id"] = f"event-{number}"
            late = {"id": event["id"], "label": event.pop("label")}
            waiting.append((number + events, row._replace(event=late, is_added=True)))
        return [row, waiting.popleft()[1]] if waiting and waiting[0][0] <= number else [row]

    yield from each_event(rows, step)
    yield from (row for _, row in waiting)
