"""Reading and changing events, for the disturbances."""

import re
from collections.abc import Callable
from contextlib import suppress
from unicodedata import normalize

import orjson

from granulo.producers.source import Event, Row, Rows

Step = Callable[[Row, Event], list[Row]]  # what becomes of a row


def parsed(rows: Rows) -> Rows:
    """Events as dicts with named features, where they are well formed."""
    for row in rows:
        if isinstance(row, Row) and isinstance(row.event, bytes):
            with suppress(orjson.JSONDecodeError):
                if isinstance(event := orjson.loads(row.event), dict):
                    if isinstance(values := event.get("features"), list):
                        event["features"] = {f"x{i}": v for i, v in enumerate(values, start=1)}
                    row = row._replace(event=event)
        yield row


def each_event(rows: Rows, step: Step, late_labels_too: bool = False) -> Rows:
    for row in rows:
        if isinstance(row, Row) and isinstance(event := row.event, dict):
            features = event.get("features")
            if isinstance(features, dict) or (late_labels_too and is_late_label(event)):
                yield from step(row, event)
                continue
        yield row


def is_late_label(event: Event) -> bool:
    return event.get("features") is None and label_of(event) is not None


def label_of(event: Event) -> str | None:
    """As the processor names the class."""
    label = event.get("label")
    text = label.strip() if isinstance(label, str) else orjson.dumps(label).decode()
    whole = re.fullmatch(r"(-?[0-9]+)\.0+", text)
    return None if label is None or not text else whole[1] if whole else normalize("NFC", text)


def numbers_in(event: Event) -> dict[str, float]:
    return {name: v for name, v in event["features"].items() if type(v) in (int, float)}
