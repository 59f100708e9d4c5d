"""From Python's dicts to events and settings."""

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from pydantic import ValidationError

from granulo.api import old_pickles  # noqa: F401
from granulo.pipeline.errors import quoted
from granulo.pipeline.inputs.events import Category, Event, Interval
from granulo.pipeline.inputs.meanings import as_name, as_number, parse_time
from granulo.pipeline.settings import ProcessorSettings, explain
from granulo.producers.columns import Column, TimeReader

Features = Mapping[Any, Any]

PLAIN = frozenset({float, int, str, bool, type(None)})
SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Reading:
    """What a backtest made of a table's columns, for its model to do the same."""

    time: str | None = None
    read_time: TimeReader = parse_time
    skipped: frozenset[str] = frozenset()  # all that are no features, the time among them
    numbers: Mapping[str, Column] = field(default_factory=dict)  # with their unit and decimal mark


@dataclass(frozen=True)
class Moment:
    """A time that has been read from text."""

    seconds: float


def as_settings(given: Mapping[str, Any]) -> ProcessorSettings:
    try:
        return ProcessorSettings.model_validate(given)
    except ValidationError as error:
        raise ValueError(f"Bad setting: {explain(error)}") from None


def as_event(features: Features, reading: Reading) -> Event:
    """Unless `reading` names it, the first date or time is the event's. No other is learned."""
    if not isinstance(features, (dict, Mapping)):  # the first is much quicker
        raise TypeError(f"an event is a dict of features, and not a {type(features).__name__}")
    ts = None
    if reading.skipped:
        named = {str(key): value for key, value in features.items()}
        if reading.time in named:
            ts = _as_time(plain(named[reading.time]), reading.read_time)
        features = {name: value for name, value in named.items() if name not in reading.skipped}
    values = list(features.values())
    event = Event(_as_names(*features), values, ts=ts)
    for position, value in enumerate(values):
        if type(value) not in PLAIN or value != value:
            values[position] = value = plain(value)
            if isinstance(value, (date, time, Moment)):
                values[position] = None
                event.ts = _as_time(value, parse_time) if event.ts is None else event.ts
            elif type(value) not in PLAIN:
                values[position] = _as_compound(event.names[position], value)
    return event


@lru_cache(maxsize=16, typed=True)
def _as_names(*keys: Any) -> tuple[str, ...]:
    return tuple(map(str, keys))


def plain(value: Any) -> Any:
    """As one of Python's own types. NaN and the like are None, and a duration is in seconds."""
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.timedelta64):
        if np.datetime_data(value.dtype)[0] in ("Y", "M"):  # which have no fixed length
            return value
        value = float(value / np.timedelta64(1, "s"))
    elif isinstance(value, (np.generic, np.ndarray)):
        value = value.tolist()
    if type(value) in PLAIN:
        return value if value == value else None
    if isinstance(value, Enum):
        return plain(value.value)
    if hasattr(value, "as_py"):  # Arrow's scalars
        return plain(value.as_py())
    if isinstance(value, timedelta):
        return value / SECOND
    if isinstance(value, (Decimal, Real)):
        return plain(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, str):
        return str(value)
    # pandas's NA is not even unequal to itself.
    return value if isinstance(value, Sized) or (value == value) is True else None


def _as_time(value: Any, read: TimeReader) -> float | str | None:
    if isinstance(value, Moment):
        return value.seconds
    if isinstance(value, (date, time)):
        return value.isoformat()
    return read(as_name(value)) if isinstance(value, (str, int, float)) and value != "" else None


def _as_compound(name: str, value: Any) -> Any:
    match value:
        case Category() | Interval() | {"category": str()}:
            return value
        case [low, high]:
            ends = [plain(low), plain(high)]
            if None in ends:
                return None
            ends = [as_number(end) if type(end) is str else end for end in ends]
            if {int, float}.issuperset(map(type, ends)) and -math.inf < ends[0] <= ends[
                1
            ] < math.inf:
                return ends
        case object(left=_, right=_, closed=_):  # a bin of pandas's `cut`
            return Category(str(value))
    raise ValueError(
        f"feature {quoted(name)} is {quoted(value)}, which is not a number, text, a boolean, "
        "a time, a duration or a pair of numbers from low to high"
    )
