"""From Python's dicts to events and settings."""

import math
from collections.abc import Mapping, Sized
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from pydantic import ValidationError

from granulo.api.old_pickles import Reading  # noqa: F401  (they look for it here)
from granulo.pipeline.errors import quoted
from granulo.pipeline.inputs.events import Event
from granulo.pipeline.inputs.meanings import TimeForm, as_name, as_number, parse_time
from granulo.pipeline.settings import ProcessorSettings, explain
from granulo.producers.source import TableReading

Features = Mapping[Any, Any]

PLAIN = frozenset({float, int, str, bool, type(None)})
SECOND = timedelta(seconds=1)


def as_settings(given: Mapping[str, Any]) -> ProcessorSettings:
    try:
        return ProcessorSettings.model_validate(given)
    except ValidationError as error:
        raise ValueError(f"Bad setting: {explain(error)}") from None


def as_event(features: Features, reading: TableReading) -> Event:
    """Unless `reading` names it, the first date or time is the event's. No other is learned."""
    if not isinstance(features, (dict, Mapping)):  # the first is much quicker
        raise TypeError(f"an event is a dict of features, and not a {type(features).__name__}")
    ts = None
    if reading.skipped:
        named = {str(key): value for key, value in features.items()}
        if reading.time in named:
            ts = _as_time(plain(named[reading.time]), reading.time_form)
        features = {name: value for name, value in named.items() if name not in reading.skipped}
    values = list(features.values())
    event = Event(_as_names(*features), values, ts=ts)
    for position, value in enumerate(values):
        if type(value) not in PLAIN or value != value:
            values[position] = value = plain(value)
            if isinstance(value, (date, time)):
                values[position] = None
                event.ts = value.isoformat() if event.ts is None else event.ts
            else:
                values[position] = as_value(event.names[position], value)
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


def _as_time(value: Any, form: TimeForm) -> float | str | None:
    if isinstance(value, (date, time)):
        return value.isoformat()
    return parse_time(as_name(value), form) if isinstance(value, (str, int, float)) else None


def as_value(name: str, value: Any) -> Any:
    """Check what `plain` has given, and put an interval or a category in Granulo's own form."""
    match value:
        case None | str() | int() | float() | {"category": str()}:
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
            return {"category": str(value)}
    raise ValueError(
        f"feature {quoted(name)} is {quoted(value)}, which is not a number, text, a boolean, "
        "a time, a duration or a pair of numbers from low to high"
    )
