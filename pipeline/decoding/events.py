"""From a record's bytes to an event."""

import json
import math
import re
import unicodedata
from functools import cache
from typing import Any

import msgspec
import orjson

from granulo.pipeline.decoding.fields import FieldFinder
from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted
from granulo.pipeline.settings import Limits

EventId = str | int
Features = dict[str, Any]

WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")


class Event(msgspec.Struct, gc=False):
    id: EventId | None
    features: Features | None  # None in a late label; the values are not checked yet
    label: str | None


def decode_event(value: bytes | None, limits: Limits, finder: FieldFinder | None) -> Event:
    if value is None:
        raise RefusedError(Cause.MALFORMED, "the record has no value")
    if len(value) > limits.record_bytes:
        raise over_limit(f"the record has {len(value)} bytes", "record_bytes", limits.record_bytes)
    try:
        fields = orjson.loads(value)
    except orjson.JSONDecodeError as error:
        raise _not_json(value, error) from None
    if type(fields) is not dict:
        raise RefusedError(Cause.MALFORMED, "the record is not a JSON object")
    if finder is not None:
        fields = finder.as_event(fields)

    event_id, features, label = fields.get("id"), fields.get("features"), fields.get("label")
    if label is not None:
        label = as_text(label, "label", limits) or None
    if event_id is not None and type(event_id) is not int:
        event_id = _text_id(event_id, limits)
    if features is None:
        if event_id is None or label is None:
            reason = "features is missing, and a late label needs both id and label"
            raise RefusedError(Cause.BAD_FIELD, reason)
    elif type(features) is not dict or len(features) > limits.features:
        features = _named(features, limits)
    return Event(event_id, features, label)


def as_text(value: Any, field: str, limits: Limits) -> str:
    """A class or category by name, so that `1`, `1.0`, `"1"` and `" 1.0 "` are the same one."""
    kind = type(value)
    if kind is str:
        text = unicodedata.normalize("NFC", value.strip())
        if len(text) > limits.text_length:
            raise too_long(field, limits)
        whole = "." in text and WHOLE_NUMBER.fullmatch(text)
        return whole[1] if whole else text
    if kind is bool:
        return "true" if value else "false"
    if kind is int or kind is float:
        return str(int(value) if value == int(value) else value)
    raise RefusedError(Cause.BAD_FIELD, f"{field} must be text, a number or a boolean")


def name_in_list(index: int) -> str:
    """What a feature is called where an event gives its features as a list."""
    return f"x{index + 1}"


def too_long(field: str, limits: Limits) -> RefusedError:
    return over_limit(f"{field} is too long", "text_length", limits.text_length)


def _text_id(event_id: Any, limits: Limits) -> str | None:
    if type(event_id) is not str:
        raise RefusedError(Cause.BAD_FIELD, "id must be text or a whole number within 64 bits")
    if len(event_id) > limits.text_length:
        raise too_long("id", limits)
    return event_id or None


def _named(features: Any, limits: Limits) -> Features:
    if type(features) not in (list, dict):
        raise RefusedError(Cause.BAD_FIELD, "features must be an object or a list")
    if len(features) > limits.features:
        raise over_limit(f"features has {len(features)} values", "features", limits.features)
    return dict(zip(_list_names(limits.features), features, strict=False))


@cache
def _list_names(count: int) -> list[str]:
    return [name_in_list(index) for index in range(count)]


def _not_json(value: bytes, error: orjson.JSONDecodeError) -> RefusedError:
    """Many encoders write `NaN` and `Infinity`, which JSON lacks. Then name the field."""
    try:
        fields = json.loads(value, parse_int=float)
        features = fields.pop("features", {})
        if isinstance(features, list):
            features = {name_in_list(index): v for index, v in enumerate(features)}
        named = {f"feature {quoted(name)}": v for name, v in features.items()}
        named |= {f"field {quoted(name)}": v for name, v in fields.items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        named = {}
    for field, content in named.items():
        numbers = content if isinstance(content, list) else [content]
        if any(isinstance(number, float) and not math.isfinite(number) for number in numbers):
            return RefusedError(Cause.BAD_FIELD, f"{field} is not a finite number")
    return RefusedError(Cause.MALFORMED, f"the record is not valid JSON: {error}")
