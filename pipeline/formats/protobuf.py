"""Protobuf records, through Google's upb."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from granulo.pipeline.formats.decimals import scaled
from granulo.pipeline.formats.proto_files import compiled
from granulo.pipeline.formats.schema import (
    MOST_VALUES,
    Document,
    Reader,
    Schema,
    UnusableSchemaError,
    malformed,
    too_many_values,
)

Convert = Callable[[Any], Any]
# Debezium's, which its converter declares anew in each schema.
VARIABLE_DECIMAL = [("scale", FieldDescriptor.TYPE_INT32), ("value", FieldDescriptor.TYPE_BYTES)]


def _decimal(message: Any) -> float | None:
    return scaled(message.value, message.scale)


WRAPPERS = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String"
WELL_KNOWN: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": lambda message: message.value for kind in WRAPPERS},
    **{f"google.protobuf.{k}": json_format.MessageToDict for k in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": lambda message: message.ToJsonString(),
    "google.protobuf.Duration": lambda message: message.seconds + message.nanos / 1e9,
    "google.type.Date": lambda date: f"{date.year:04}-{date.month:02}-{date.day:02}",
    "google.type.Decimal": lambda message: message.value,
    "confluent.type.Decimal": _decimal,
}


class _Messages:
    """`MessageToDict` is several times slower, quotes large numbers, and drops zeros."""

    def __init__(self) -> None:
        self._converters: dict[str, Convert] = dict(WELL_KNOWN)
        self._classes: dict[str, Any] = {}
        self._values = 0

    def read(self, descriptor: Any, payload: bytes) -> Document:
        if (kind := self._classes.get(descriptor.full_name)) is None:
            kind = self._classes[descriptor.full_name] = GetMessageClass(descriptor)
        self._values = 0
        try:
            document = self._converter(descriptor)(kind.FromString(payload))
        except (DecodeError, ValueError, json_format.Error) as error:
            raise malformed("Protobuf", error) from None
        if not isinstance(document, dict):
            raise malformed("Protobuf", "its message is a single value")
        return document

    def _converter(self, descriptor: Any) -> Convert:
        if known := self._converters.get(descriptor.full_name):
            return known
        if [(field.name, field.type) for field in descriptor.fields] == VARIABLE_DECIMAL:
            return _decimal
        plan: list[tuple[str, bool, Convert | None]] = []

        def convert(message: Any) -> Document:
            self._count(len(plan))
            document = {}
            for name, has_presence, change in plan:
                # A plain field that is absent on the wire is 0, false or empty, and no gap.
                value = (
                    None if has_presence and not message.HasField(name) else getattr(message, name)
                )
                document[name] = change(value) if change and value is not None else value
            return document

        self._converters[descriptor.full_name] = convert  # before its fields, which may lead back
        plan += [
            (field.name, field.has_presence, self._field(field)) for field in descriptor.fields
        ]
        return convert

    def _field(self, field: Any) -> Convert | None:
        if not field.is_repeated:
            return self._single(field)
        is_map = bool(field.message_type and field.message_type.GetOptions().map_entry)
        change = self._single(field.message_type.fields_by_name["value"] if is_map else field)
        change = change or (lambda value: value)

        def convert(items: Any) -> Any:
            self._count(len(items))
            if is_map:  # upb's own order differs from one process to the next
                return {str(key): change(items[key]) for key in sorted(items)}
            return list(map(change, items))

        return convert

    def _single(self, field: Any) -> Convert | None:
        if field.message_type:
            return self._converter(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number) or f"unknown {number}"
        if field.type == FieldDescriptor.TYPE_STRING:  # proto2 gives bytes where it is not UTF-8
            return lambda text: text if type(text) is str else None
        return (lambda _: None) if field.type == FieldDescriptor.TYPE_BYTES else None

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise too_many_values()


def protobuf_reader(schema: Schema) -> Reader:
    """For a registry's records, which start by saying which of the file's messages they are."""
    outermost, messages = list(compiled(schema).message_types_by_name.values()), _Messages()

    def read(payload: bytes) -> Document:
        count, at = _index(payload, 0)
        choices = outermost
        for _ in range(count or 1):  # a lone 0 means the first
            index, at = _index(payload, at) if count else (0, at)
            if index >= len(choices):
                raise malformed("Protobuf", "it names a message that its schema lacks")
            descriptor, choices = choices[index], choices[index].nested_types
        return messages.read(descriptor, payload[at:])

    return read


def bare_protobuf_reader(schema: Schema, folder: Path) -> Reader:
    """For records with no prefix: of the file's one message that no other contains."""
    outermost, messages = compiled(schema, folder).message_types_by_name.values(), _Messages()
    used = {f.message_type for one in outermost for f in one.fields if f.message_type != one}
    roots = [one for one in outermost if one not in used]
    if len(roots) != 1:
        names = ", ".join(root.name for root in roots) or "none"
        raise UnusableSchemaError(f"it needs one message that is no other's field, and has {names}")
    return lambda payload: messages.read(roots[0], payload)


def _index(payload: bytes, at: int) -> tuple[int, int]:
    """A zigzag varint that is not negative, and the position after it."""
    zigzag = 0
    for size, byte in enumerate(payload[at : at + 3]):
        zigzag |= (byte & 0x7F) << 7 * size
        if byte < 0x80 and not zigzag & 1:
            return zigzag >> 1, at + size + 1
        if byte < 0x80:
            break
    raise malformed("Protobuf", "the indexes of its message are broken")
