"""Decoding JSON quickly, with a compiled decoder for the feature names that a key keeps sending.

It takes only tidy records within the limits. The general decoder gives the same result for those.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import astuple

from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.inputs.events import Event, Interval, Label, RecordValue, list_names
from granulo.pipeline.inputs.meanings import tidy_name
from granulo.pipeline.settings import Fields, Limits

RECORDS_PER_BUILD = 100  # a decoder takes about as long to build as this many take without one
FEW_NAMES = 64
MOST_KEYS = 10_000

# The names, their decoder, and the size below which a record would come out as mostly None.
Shape = tuple[tuple[str, ...], Callable[[bytes], Any], int]


class ShapeDecoder(Decoder):
    def __init__(self, limits: Limits, fields: Fields | None = None) -> None:
        """`fields` must have no paths."""
        super().__init__(limits, fields)
        self._most_bytes = limits.record_bytes
        self._shapes: dict[bytes, Shape] = {}
        self._latest = _shape((), limits)  # for a new key, which is likely to be like the others
        self._pause = 0  # in values, until another may be built

    def decode(self, value: RecordValue | dict[str, Any], key: bytes = b"") -> Event | Label | None:
        names, decode, least_bytes = self._shapes.get(key, self._latest)
        if type(value) is not bytes or not least_bytes <= len(value) <= self._most_bytes:
            return super().decode(value)
        try:
            record = decode(value)
        except ValueError:
            item = super().decode(value)
            if type(item) is Event:
                self._expect(item.names, key)
            return item
        features, event_id, label = record.features, record.id, record.label
        if label is not None:
            label = tidy_name(f"{label}") or None
        if features is None:
            is_whole = label and event_id is not None
            return Label(event_id, label) if is_whole else super().decode(value)
        answer = None if record.incumbent is None else self._answer(record.incumbent)
        if type(features) is list:
            return Event(list_names(len(features)), features, event_id, label, record.ts, answer)
        return Event(names, astuple(features), event_id, label, record.ts, answer)

    def _expect(self, names: tuple[str, ...], key: bytes) -> None:
        self._pause -= len(names)
        if self._pause > 0 or set(names) <= set(self._shapes.get(key, self._latest)[0]):
            return
        if key in self._shapes:  # some features may be optional
            both = tuple(dict.fromkeys(names + self._shapes[key][0]))
            names = both if len(both) <= min(4 * len(names), self._limits.features) else names
        if len(self._shapes) == MOST_KEYS:
            self._shapes.clear()
        self._shapes[key] = self._latest = _shape(names, self._limits)
        self._pause = RECORDS_PER_BUILD * len(names)


@lru_cache(maxsize=256)
def _shape(names: tuple[str, ...], limits: Limits) -> Shape:
    number, whole, text = tidy_types(limits)
    interval = strict_struct([("low", number), ("high", number)], bases=(Interval,))
    value: Any = number | whole | text | bool | interval | None
    renamed = {f"value{position}": name for position, name in enumerate(names)}
    try:
        by_name = strict_struct([(field, value, None) for field in renamed], rename=renamed)
    except ValueError:  # msgspec takes no name that needs escaping in JSON
        return _shape((), limits)
    by_position = Annotated[list[value], Meta(max_length=limits.features)]
    fields = [
        ("features", by_name | by_position | None, None),
        ("id", text | whole | None, None),
        ("label", text | whole | None, None),
        ("ts", float | str | None, None),
        ("incumbent", number | whole | text | dict[str, float] | None, None),
    ]
    least_bytes = 2 * len(names) if len(names) > FEW_NAMES else 0
    return names, msgspec.json.Decoder(strict_struct(fields)).decode, least_bytes


def tidy_types(limits: Limits) -> tuple[Any, Any, Any]:
    """A number, a whole number and text, within the limits."""
    most_whole = min(int(limits.magnitude), 2**63 - 1)
    return (
        Annotated[float, Meta(ge=-limits.magnitude, le=limits.magnitude)],
        Annotated[int, Meta(ge=-most_whole, le=most_whole)],
        Annotated[str, Meta(min_length=1, max_length=limits.text_length)],
    )


def strict_struct(fields: list[Any], **options: Any) -> Any:
    return msgspec.defstruct("Shape", fields, forbid_unknown_fields=True, gc=False, **options)
