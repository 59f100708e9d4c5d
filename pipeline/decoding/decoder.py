"""From a record's value to an event or a label that is within the limits."""

import math
from contextlib import suppress
from typing import Any

from granulo.pipeline.decoding.fields import FieldFinder
from granulo.pipeline.decoding.incumbent import read_answer
from granulo.pipeline.errors import (
    Cause,
    RefusedError,
    over_limit,
    quoted,
    too_large,
    too_long,
    too_many_bytes,
)
from granulo.pipeline.formats.changes import INSERTS, UPDATE, Unwrapper
from granulo.pipeline.formats.schema import json_object, name_fields
from granulo.pipeline.inputs.events import (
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
from granulo.pipeline.inputs.meanings import as_name, as_number
from granulo.pipeline.settings import Fields, Limits

WHOLE_IDS = range(-(2**63), 2**64)
NUMBER_TYPES = frozenset({int, float})


def _own_form(document: dict[str, Any]) -> tuple[Any, ...]:
    get = document.get
    return get("features"), get("id"), get("label"), None, get("ts"), get("incumbent")


class Decoder:
    def __init__(
        self, limits: Limits, fields: Fields | None = None, is_debezium: bool = False
    ) -> None:
        self._limits = limits
        has_paths = fields and (fields.has_paths or is_debezium)
        self._finder = FieldFinder(fields, limits) if fields and has_paths else None
        self._incumbent_class = fields.incumbent_class if fields else None
        self._is_debezium = is_debezium
        paths = (fields.id, fields.label, *fields.features) if fields else ()
        self._unwrapper = Unwrapper(set(paths), name_fields(fields), is_debezium)
        self._is_in_range = float(limits.magnitude).__ge__
        self._names: tuple[str, ...] = ()  # the last that were checked

    def decode(self, value: RecordValue | dict[str, Any], key: bytes = b"") -> Event | Label | None:
        """Raises RefusedError, and gives None for a change record that teaches nothing.

        What is typed already is only checked. The key is only a hint.
        """
        if type(value) is Event:
            parts = value.id, value.label, value.stream, value.ts, value.incumbent
            return self._event(value.names, value.values, *parts)
        if type(value) is Label:
            return self._label(value.id, value.label, value.stream)
        if isinstance(value, dict):
            return self._from_document(value)
        if self._is_debezium and not value:  # the tombstone after a deletion
            return None
        if value is None:
            raise RefusedError(Cause.MALFORMED, "the record has no value")
        if len(value) > self._limits.record_bytes:
            raise too_many_bytes(len(value), self._limits.record_bytes)
        return self._from_document(json_object(value))

    def are_plain_numbers(self, values: tuple[Any, ...]) -> bool:
        """Those that `decode` would leave as they are."""
        is_numeric = NUMBER_TYPES.issuperset(map(type, values))
        return is_numeric and all(map(self._is_in_range, map(abs, values)))

    def _from_document(self, document: dict[str, Any]) -> Event | Label | None:
        operation = None
        if self._finder:
            operation, document = self._unwrapper.unwrap(document)
        elif "features" not in document:
            document = self._unwrapper.payload_of(document) or {}
        if operation not in (None, UPDATE, *INSERTS):
            return None
        return self.from_row(document, operation == UPDATE)

    def from_row(self, document: dict[str, Any], is_update: bool) -> Event | Label | None:
        features, *parts = self._finder.find(document) if self._finder else _own_form(document)
        if is_update and self.name("label", parts[1]) is None:
            return None
        if features is None or is_update:
            return self._label(*parts[:3])
        if type(features) is dict:
            return self._event(tuple(features), features.values(), *parts)
        if type(features) is not list:
            raise RefusedError(Cause.BAD_FIELD, "features must be an object or a list")
        return self._event(list_names(min(len(features), self._limits.features)), features, *parts)

    def _event(
        self,
        names: tuple[str, ...],
        raw: Any,
        event_id: Any,
        label: Any,
        stream: Any,
        ts: Any,
        incumbent: Any,
    ) -> Event:
        if names != self._names or len(raw) != len(names):
            self._check_names(names, len(raw))
        least, most = -self._limits.magnitude, self._limits.magnitude
        values = list(raw)
        for position, value in enumerate(values):
            if (type(value) is not float and type(value) is not int) or not least <= value <= most:
                values[position] = self._value(names[position], value)
        time = ts if ts is None or type(ts) in (str, int, float) else None
        answer = None if incumbent is None else self._answer(incumbent)
        name = None if stream is None else self.name("stream", stream)
        return Event(
            self._names, values, self._id(event_id), self.name("label", label), time, answer, name
        )

    def _answer(self, raw: Any) -> Answer:
        return read_answer(raw, self._incumbent_class, self._limits.text_length)

    def _check_names(self, names: tuple[str, ...], count: int) -> None:
        limits = self._limits
        if count > limits.features:
            raise over_limit(f"features has {count} values", "features", limits.features)
        if len(longest := max(names, key=len, default="")) > limits.text_length:
            raise too_long(f"the name of feature {quoted(longest)}", limits.text_length)
        self._names = names

    def _label(self, event_id: Any, label: Any, stream: Any) -> Label:
        event_id, label = self._id(event_id), self.name("label", label)
        if event_id is None or label is None:
            reason = "features is missing, and a late label needs both id and label"
            raise RefusedError(Cause.BAD_FIELD, reason)
        return Label(event_id, label, self.name("stream", stream))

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

    def name(self, what: str, raw: Any) -> str | None:
        """Of a class or a stream."""
        if type(raw) is str:
            if len(raw) > self._limits.text_length:
                raise too_long(what, self._limits.text_length)
        elif raw is None or raw != raw:  # NaN is how data frames say that there is none
            return None
        elif type(raw) not in (int, bool, float) or abs(raw) == math.inf:
            raise RefusedError(Cause.BAD_FIELD, f"{what} must be text, a number or a boolean")
        return as_name(raw) or None
