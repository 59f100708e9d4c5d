"""From Python's dicts to events and settings."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence, Set, Sized
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
from pydantic import ValidationError

from granulo.api.old_pickles import Reading  # noqa: F401  (they look for it here)
from granulo.pipeline.errors import quoted
from granulo.pipeline.inputs.meanings import TimeForm, as_name, as_number, parse_time
from granulo.pipeline.inputs.time_columns import event_time, time_parts
from granulo.pipeline.settings import ProcessorSettings, explain
from granulo.producers.source import TableReading

Features = Mapping[Any, Any]

PLAIN = frozenset({float, int, str, bool, type(None)})
TEXT = frozenset({str})
SECOND = timedelta(seconds=1)


def as_settings(given: Mapping[str, Any]) -> ProcessorSettings:
    try:
        return ProcessorSettings.model_validate(given)
    except ValidationError as error:
        raise ValueError(f"Bad setting: {explain(error)}") from None


def as_event(features: Features, reading: TableReading) -> dict[str, Any]:
    """Put it in Granulo's own form.

    Unless it has the time that `reading` names, one of its dates and times is the event's, and
    `time_name` says which that was. No other is learned.
    """
    if type(features) is not dict or not TEXT.issuperset(map(type, features)):
        if not isinstance(features, Mapping):
            raise TypeError(f"an event is a dict of features, and not a {type(features).__name__}")
        given, features = features, {str(name): value for name, value in features.items()}
        if len(features) < len(given):
            raise ValueError(f"two features have the same name: {quoted(list(given))}")
    event: dict[str, Any] = {"features": features}
    if not reading.skipped and PLAIN.issuperset(map(type, features.values())):
        return event
    event["features"] = own = dict(features)
    if reading.time and (parts := time_parts(reading.time, own))[0] in own:
        event["ts"] = _joined_time([own.get(part) for part in parts], reading.time_form)
    for name in reading.skipped:
        own.pop(name, None)
    dated = {}
    for name in [name for name, value in own.items() if type(value) not in PLAIN]:
        if isinstance(value := plain(own[name]), (date, time)):
            dated[name] = [parse_time(value.isoformat())]
            del own[name]
        else:
            own[name] = as_value(name, value)
    if dated and "ts" not in event and (names := event_time(dated)):
        event["ts"] = _joined_time([features[name] for name in names], "unknown")
        event["time_name"] = "+".join(names)
    return event


def time_in(rows: Sequence[Features]) -> str | None:
    """Name the time of these dicts, as that of a table is chosen."""
    columns: dict[str, list[float | None]] = defaultdict(lambda: [None] * len(rows))
    for number, row in enumerate(rows):
        for name, given in row.items() if isinstance(row, Mapping) else ():
            if type(given) not in PLAIN and isinstance(value := plain(given), (date, time)):
                columns[str(name)][number] = parse_time(value.isoformat())
    return "+".join(event_time(columns)) or None


def _joined_time(parts: list[Any], form: TimeForm) -> float | str | None:
    """Read a time, or a date and a time of day."""
    day, *clock = (as_time(plain(part), form) for part in parts)
    if not clock or (midnight := parse_time(day)) is None:
        return day
    return midnight + (parse_time(clock[0]) or 0)


def as_id(given: Any, what: str = "id") -> Any:
    if type(value := plain(given)) in PLAIN:
        return value
    if isinstance(value, UUID):
        return str(value)
    raise ValueError(f"{what} must be text or a whole number, not {type(given).__name__}")


def plain(value: Any) -> Any:
    """Convert it to Python's own type. NaN and the like are None, and a duration is in seconds."""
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


def as_time(value: Any, form: TimeForm) -> float | str | None:
    if isinstance(value, (date, time)):
        return value.isoformat()
    return parse_time(as_name(value), form) if isinstance(value, (str, int, float)) else None


def as_value(name: str, value: Any) -> Any:
    """Check what `plain` has given, and put it in Granulo's own form."""
    match value:
        case None | str() | int() | float():
            return value
        case {"category": str(text)}:
            return {"category": str(text)}
        case [low, high]:
            ends = [plain(low), plain(high)]
            if None in ends:
                return None
            ends = [as_number(end) if type(end) is str else end for end in ends]
            are_numbers = {int, float}.issuperset(map(type, ends))
            if are_numbers and -math.inf < ends[0] <= ends[1] < math.inf:
                return ends
        case object(left=_, right=_, closed=_):  # a bin of pandas's `cut`
            return {"category": str(value)}
    if isinstance(value, (list, tuple, Set)) and all(isinstance(tag, str) for tag in value):
        return sorted(map(str, value)) if isinstance(value, Set) else list(map(str, value))
    if isinstance(value, Mapping):
        parts = {str(key): plain(part) for key, part in value.items()}
        if PLAIN.issuperset(map(type, parts.values())):
            return {key: part for key, part in parts.items() if part is not None} or None
    raise ValueError(
        f"feature {quoted(name)} is {quoted(value)}, which is not a number, text, a boolean, a "
        "time, a duration, a list of tags, a flat dict or a pair of numbers from low to high"
    )
