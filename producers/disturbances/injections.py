"""Drifts that start at a chosen event."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from granulo.producers.disturbances.events import each_event, is_late_label, label_of
from granulo.producers.disturbances.labels import hidden
from granulo.producers.source import Event, Row, Rows, SourceError

FORMS = (
    "N:shift:FEATURE=BY, N:scale:FEATURE=BY, N:swap:CLASS,CLASS, N:new-class:CLASS or N:no-labels"
)


Change = Callable[[Row, Event], list[Row] | None]  # None where there was nothing to change


class Injection(NamedTuple):
    text: str
    at: int  # the first event that is affected, from 1
    change: Change
    held_out: str | None = None  # a class that is left out until then


def parse_injection(text: str) -> Injection:
    match text.split(":", 2):
        case [at, *_] if not at.isdecimal() or not int(at):
            pass
        case [at, "shift" | "scale" as kind, argument] if (by := _amount(argument)) is not None:
            factor, offset = (1, by) if kind == "shift" else (by, 0)
            return Injection(text, int(at), _moving(argument.rpartition("=")[0], factor, offset))
        case [at, "swap", argument] if argument.count(",") == 1:
            return Injection(text, int(at), _swapping(*argument.split(",")))
        case [at, "new-class", label]:
            return Injection(text, int(at), _meeting(label), held_out=label)
        case [at, "no-labels"]:
            return Injection(text, int(at), hidden)
    raise SourceError(f"--inject {text} is not one of {FORMS}")


def inject(rows: Rows, injections: list[Injection]) -> Rows:
    number = 1
    idle = {injection.text for injection in injections}

    def step(row: Row, event: Event) -> list[Row]:
        nonlocal number
        if any(number < i.at and i.held_out and i.held_out == label_of(event) for i in injections):
            return []
        result, started = [row], [i for i in injections if number >= i.at]
        number += not is_late_label(event)
        for injection in started:
            if result and (changed := injection.change(result[0], event)) is not None:
                result = changed
                idle.discard(injection.text)
        return result

    yield from each_event(rows, step, late_labels_too=True)
    for text in sorted(idle):
        raise SourceError(
            f"--inject {text} changed none of the {number - 1:,} events; check its event number, "
            "and that it names a numeric feature or a class as the source spells it"
        )


def _amount(argument: str) -> float | None:
    try:
        amount = float(argument.rpartition("=")[2])
    except ValueError:
        return None
    return amount if "=" in argument and math.isfinite(amount) else None


def _moving(feature: str, factor: float, offset: float) -> Change:
    def change(row: Row, event: Event) -> list[Row] | None:
        value = (event.get("features") or {}).get(feature)
        ends: list[Any] = value if isinstance(value, list) else [value]
        if not ends or any(type(end) not in (int, float) for end in ends):
            return None
        moved = sorted(end * factor + offset for end in ends)
        event["features"][feature] = moved if ends is value else moved[0]
        return [row]

    return change


def _meeting(label: str) -> Change:
    """It changes nothing, but tells whether the class ever came."""
    return lambda row, event: [row] if label_of(event) == label else None


def _swapping(first: str, second: str) -> Change:
    met: set[str | None] = set()

    def change(row: Row, event: Event) -> list[Row] | None:
        if (label := label_of(event)) in (first, second):
            event["label"] = second if label == first else first
            met.add(label)
        return [row] if len(met) == 2 else None  # a misspelt class would only be a renaming

    return change
