"""Drifts that start at a chosen event."""

import math
from collections.abc import Callable
from typing import NamedTuple

from granulo.pipeline.inputs.events import Event, Interval, Label
from granulo.producers.disturbances.events import each
from granulo.producers.disturbances.labels import hidden
from granulo.producers.source import Row, Rows, SourceError

FORMS = (
    "N:shift:FEATURE=BY, N:scale:FEATURE=BY, N:swap:CLASS,CLASS, N:new-class:CLASS or N:no-labels"
)


Change = Callable[[Row, Event | Label], list[Row] | None]  # None where there was nothing to change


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

    def step(row: Row, event: Event | Label) -> list[Row]:
        nonlocal number
        if any(number < i.at and i.held_out and i.held_out == event.label for i in injections):
            return []
        result, started = [row], [i for i in injections if number >= i.at]
        number += isinstance(event, Event)
        for injection in started:
            if result and (changed := injection.change(result[0], event)) is not None:
                result = changed
                idle.discard(injection.text)
        return result

    yield from each(rows, (Event, Label), step)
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
    def change(row: Row, event: Event | Label) -> list[Row] | None:
        if isinstance(event, Label):
            return None
        value = event.features.get(feature)
        if isinstance(value, Interval):
            ends = sorted(end * factor + offset for end in (value.low, value.high))
            event.change({feature: Interval(*ends)})
        elif isinstance(value, int | float) and not isinstance(value, bool):
            event.change({feature: value * factor + offset})
        else:
            return None
        return [row]

    return change


def _meeting(label: str) -> Change:
    """It changes nothing, but tells whether the class ever came."""
    return lambda row, event: [row] if event.label == label else None


def _swapping(first: str, second: str) -> Change:
    met: set[str | None] = set()

    def change(row: Row, event: Event | Label) -> list[Row] | None:
        if (label := event.label) in (first, second):
            event.label = second if label == first else first
            met.add(label)
        return [row] if len(met) == 2 else None  # a misspelt class would only be a renaming

    return change
