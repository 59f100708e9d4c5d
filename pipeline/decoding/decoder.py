"""From a record's value to an event or a label that is within the limits."""

import math
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from granulo.pipeline.decoding.events import (
    UNREADABLE,
    Answer,
    Category,
    Event,
    EventId,
    Interval,
    Label,
    RecordValue,
    Value,
    list_names,
)
from granulo.pipeline.decoding.fields import FieldFinder
from granulo.pipeline.decoding.incumbent import read_answer
from granulo.pipeline.decoding.text import as_name, as_number
from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted, too_large, too_long
from granulo.pipeline.settings import Fields, Limits

PARTS = "features", "id", "label", "ts", "incumbent"
WHOLE_IDS = range(-(2**63), 2**64)


class Decoder:
    def __init__(self, limits: Limits, fields: Fields | None = None) -> None:
        self._limits = limits
        self._finder = FieldFinder(fields, limits) if fields and fields.has_paths else None
        self._incumbent_class = fields.incumbent_class if fields else None
        self._names: tuple[str, ...] = ()  # the last that were checked

    def decode(self, value: RecordValue, key: bytes = b"") -> Event | Label:
        """Raises RefusedError. What is typed already is only checked. The key is only a hint."""
        if type(value) is Event:
            parts = value.id, value.label, value.ts, value.incumbent
            return self._event(value.names, value.values, *parts)
        if type(value) is Label:
            return self._label(value.id, value.label)
        if value is None:
            raise RefusedError(Cause.MALFORMED, "the record has no value")
        if len(value) > self._limits.record_bytes:
            problem = f"the record has {len(value)} bytes"
            raise over_limit(problem, "record_bytes", self._limits.record_bytes)
        return self._from_json(value)

    def _from_json(self, value: bytes) -> Event | Label:
        try:  # unlike most parsers, it takes the NaN and Infinity that many encoders write
            document = from_json(value, cache_strings="keys")
        except ValueError as error:
            raise RefusedError(Cause.MALFORMED, f"the record is not valid JSON: {error}") from None
        if type(document) is not dict:
            raise RefusedError(Cause.MALFORMED, "the record is not a JSON object")
        features, event_id, label, ts, incumbent = (
            self._finder.find(document) if self._finder else map(document.get, PARTS)
        )
        if features is None:
            return self._label(event_id, label)
        if type(features) is dict:
            return self._event(tuple(features), features.values(), event_id, label, ts, incumbent)
        if type(features) is not list:
            raise RefusedError(Cause.BAD_FIELD, "features must be an object or a list")
        names = list_names(min(len(features), self._limits.features))
        return self._event(names, features, event_id, label, ts, incumbent)

    def _event(
        self, names: tuple[str, ...], raw: Any, event_id: Any, label: Any, ts: Any, incumbent: Any
    ) -> Event:
        if names != self._names or len(raw) != len(names):
            self._check_names(names, len(raw))
        least, most = -self._limits.magnitude, self._limits.magnitude
        values = list(raw)
        for position, value in enumerate(values):
            if type(value) is not float or not least <= value <= most:
                values[position] = self._value(names[position], value)
        time = ts if ts is None or type(ts) in (str, int, float) else None
        answer = None if incumbent is None else self._answer(incumbent)
        return Event(self._names, values, self._id(event_id), self._class(label), time, answer)

    def _answer(self, raw: Any) -> Answer:
        return read_answer(raw, self._incumbent_class, self._limits.text_length)

    def _check_names(self, names: tuple[str, ...], count: int) -> None:
        limits = self._limits
        if count > limits.features:
            raise over_limit(f"features has {count} values", "features", limits.features)
        if len(longest := max(names, key=len, default="")) > limits.text_length:
            raise too_long(f"the name of feature {quoted(longest)}", limits.text_length)
        self._names = names

    def _label(self, event_id: Any, label: Any) -> Label:
        event_id, label = self._id(event_id), self._class(label)
        if event_id is None or label is None:
            reason = "features is missing, and a late label needs both id and label"
            raise RefusedError(Cause.BAD_FIELD, reason)
        return Label(event_id, label)

    def _value(self, name: str, raw: Any) -> Value:
        if raw is None or type(raw) is bool:
            return raw
        if type(raw) is str:
            if len(raw) > self._limits.text_length:
                raise too_long(f"feature {quoted(name)}", self._limits.text_length)
            return raw
        if type(raw) is int or type(raw) is float:
            return raw if self._is_number(name, raw) else UNREADABLE
        match raw:
            case Category(str(text)) | {"category": str(text)}:
                return Category(str(self._value(name, text)))
            case Interval(low, high) | [low, high]:
                ends: list[Any] = [as_number(e) if type(e) is str else e for e in (low, high)]
                if all(self._is_number(name, end) for end in ends):
                    with suppress(ValueError):
                        return Interval(*map(float, ends))
        return UNREADABLE

    def _is_number(self, name: str, raw: Any) -> bool:
        is_number = type(raw) is int or (type(raw) is float and math.isfinite(raw))
        if is_number and abs(raw) > self._limits.magnitude:
            raise too_large(name, raw, self._limits.magnitude)
        return is_number

    def _id(self, raw: Any) -> EventId | None:
        if type(raw) is str:
            if len(raw) > self._limits.text_length:
                raise too_long("id", self._limits.text_length)
            return raw or None
        if raw is None or (type(raw) is int and raw in WHOLE_IDS):
            return raw
        raise RefusedError(Cause.BAD_FIELD, "id must be text or a whole number within 64 bits")

    def _class(self, raw: Any) -> str | None:
        if type(raw) is str:
            if len(raw) > self._limits.text_length:
                raise too_long("label", self._limits.text_length)
        elif raw is None or raw != raw:  # NaN is how data frames say that there is none
            return None
        elif type(raw) not in (int, bool, float) or abs(raw) == math.inf:
            raise RefusedError(Cause.BAD_FIELD, "label must be text, a number or a boolean")
        return as_name(raw) or None
