"""From Python's dicts, tables and labels to events."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from pydantic import ValidationError

from granulo.pipeline.decoding.events import Category, Event, list_names
from granulo.pipeline.decoding.text import as_name
from granulo.pipeline.settings import ProcessorSettings, explain

Features = Mapping[Any, Any]

PLAIN = frozenset({float, int, str, bool, type(None)})


def as_settings(given: Mapping[str, Any]) -> ProcessorSettings:
    try:
        return ProcessorSettings.model_validate(given)
    except ValidationError as error:
        raise ValueError(f"Bad setting: {explain(error)}") from None


def as_event(features: Features) -> Event:
    """The first date or time among the features is the event's time, and no other is learned."""
    if not isinstance(features, (dict, Mapping)):  # the first is much quicker
        raise TypeError(f"an event is a dict of features, and not a {type(features).__name__}")
    values = list(features.values())
    event = Event(_as_names(*features), values)
    for position, value in enumerate(values):
        if type(value) not in PLAIN or value != value:
            values[position] = value = plain(value)
            if isinstance(value, date):
                event.ts, values[position] = event.ts or value.isoformat(), None
    return event


@lru_cache(maxsize=16, typed=True)
def _as_names(*keys: Any) -> tuple[str, ...]:
    return tuple(map(str, keys))


def plain(value: Any) -> Any:
    """As one of Python's own types. NaN and the like are None."""
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, Enum):
        return plain(value.value)
    elif isinstance(value, Decimal):
        value = float(value)
    # pandas's NA is not even unequal to itself.
    return value if isinstance(value, list | tuple) or (value == value) is True else None


def rows_of(table: Any) -> Iterator[Features]:
    """Of a data frame, an Arrow table, a 2-D array, or any number of dicts."""
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        named = [name for name, kind in frame.schema.items() if kind in (nw.Categorical, nw.Enum)]
        for row in frame.iter_rows(named=True):
            yield row | {name: _as_category(plain(row[name])) for name in named}
    elif isinstance(table, Mapping | str) or not isinstance(table, Iterable):
        raise TypeError(f"give a table or a list of dicts, and not a {type(table).__name__}")
    else:
        for row in table:
            is_positional = isinstance(row, list | tuple | np.ndarray)
            yield dict(zip(list_names(len(row)), row, strict=True)) if is_positional else row


def labels_of(labels: Any) -> list[Any]:
    series = nw.from_native(labels, series_only=True, pass_through=True)
    return series.to_list() if isinstance(series, nw.Series) else list(labels)


def _as_category(value: Any) -> Any:
    return Category(as_name(value)) if isinstance(value, str | int | float) else value
