"""Protobuf records, through Google's upb."""

import math
from collections.abc import Callable, Set
from functools import lru_cache, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from granulo.pipeline.formats.changes import MARKS
from granulo.pipeline.formats.proto_files import compiled, spells_out_maps
from granulo.pipeline.formats.schema import (
    MOST_VALUES,
    Document,
    Reader,
    Schema,
    UnusableSchemaError,
    malformed,
    pack,
    too_many_values,
    unpack,
)
from granulo.pipeline.formats.values import Convert, bytes_as_name, scaled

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


@lru_cache(maxsize=16)
def _is_proto3(file: Any) -> bool:
    """Its text is sure to be UTF-8. Other versions give bytes where it is not."""
    return bool(FileDescriptorProto.FromString(file.serialized_pb).syntax == "proto3")


class _Messages:
    """`MessageToDict` is several times slower, quotes large numbers, and drops zeros."""

    def __init__(self, name_fields: Set[str]) -> None:
        self._name_fields = name_fields
        self._converters: dict[str, Convert] = dict(WELL_KNOWN)
        self._roots: dict[Any, tuple[Callable[[bytes], Any], Convert, bool]] = {}  # by descriptor
        self._values = 0

    def read(self, descriptor: Any, payload: bytes) -> Document | bytes:
        parse, convert, is_bare = self._roots.get(descriptor) or self._add_root(descriptor)
        self._values = 0
        try:
            packed = pack(convert(parse(payload)))
        except (DecodeError, ValueError, json_format.Error) as error:
            raise malformed("Protobuf", error) from None
        if is_bare:
            return packed
        if not isinstance(document := unpack(packed), dict):
            raise malformed("Protobuf", "its message is a single value")
        return document

    def _add_root(self, descriptor: Any) -> tuple[Callable[[bytes], Any], Convert, bool]:
        """Return how to parse and convert it, and whether it is sure to be a bare row."""
        convert = self._converter(descriptor)
        is_row = descriptor.full_name not in WELL_KNOWN and convert is not _decimal
        is_bare = is_row and MARKS.isdisjoint(descriptor.fields_by_name)
        self._roots[descriptor] = GetMessageClass(descriptor).FromString, convert, is_bare
        return self._roots[descriptor]

    def _converter(self, descriptor: Any) -> Convert:
        if known := self._converters.get(descriptor.full_name):
            return known
        if [(field.name, field.type) for field in descriptor.fields] == VARIABLE_DECIMAL:
            return _decimal
        fields = descriptor.fields
        plan: list[tuple[str, str, bool, Convert | None]] = []  # of those that are not as they are
        # A plain field that is absent on the wire is 0, false or empty, and no gap.
        names = {f"part{number}": field.name for number, field in enumerate(fields)}
        values_of = attrgetter(*names.values(), "DESCRIPTOR", "DESCRIPTOR")  # always a tuple
        # It is packed as a map, and is several times quicker than a dict to make and to pack.
        row_of = msgspec.defstruct("Row", names, rename=names, gc=False)

        def convert(message: Any) -> Any:
            self._count(len(names))
            row = row_of(*values_of(message)[:-2])
            for part, name, has_presence, change in plan:
                if has_presence and not message.HasField(name):
                    setattr(row, part, None)
                elif change:
                    setattr(row, part, change(getattr(row, part)))
            return row

        self._converters[descriptor.full_name] = convert  # before its fields, which may lead back
        for part, field in zip(names, fields, strict=True):
            if (change := self._field(field)) or field.has_presence:
                plan.append((part, field.name, field.has_presence, change))
        return convert

    def _field(self, field: Any) -> Convert | None:
        if not field.is_repeated:
            return self._single(field)
        is_map = bool(field.message_type and field.message_type.GetOptions().map_entry)
        change = self._single(field.message_type.fields_by_name["value"] if is_map else field)

        def convert(items: Any) -> Any:
            self._count(len(items))
            if is_map:  # upb's own order differs from one process to the next
                return {str(k): change(items[k]) if change else items[k] for k in sorted(items)}
            return list(map(change, items) if change else items)

        return convert

    def _single(self, field: Any) -> Convert | None:
        if field.message_type:
            return self._converter(field.message_type)
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number) or f"unknown {number}"
        if field.type == FieldDescriptor.TYPE_STRING and not _is_proto3(field.file):
            return lambda text: text if type(text) is str else None
        if field.type == FieldDescriptor.TYPE_BYTES:
            return bytes_as_name if field.name in self._name_fields else lambda _: None
        return None

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            raise too_many_values()


def protobuf_reader(schema: Schema) -> Reader:
    """For a registry's records, which start by saying which of the file's messages they are."""
    file, messages = compiled(schema), _Messages(schema.name_fields)
    while not file.message_types_by_name and file.public_dependencies:  # it only passes one on
        file = file.public_dependencies[0]
    outermost = list(file.message_types_by_name.values())
    counts_entries = spells_out_maps(schema.imports.get(file.name, schema.text))
    first = _message_at(outermost, [0], counts_entries)  # which a lone 0 means

    def read(payload: bytes) -> Document | bytes:
        count, at = _index(payload, 0)
        indexes = []
        for _ in range(count):
            index, at = _index(payload, at)
            indexes.append(index)
        # Java counts the messages that the schema's text shows. Other clients always count maps'
        # entries, and a registry may rewrite the text, so the other count wins if it fits better.
        found = [_message_at(outermost, indexes, counts_entries) if count else first]
        if count > 1 and (other := _message_at(outermost, indexes, not counts_entries)) != found[0]:
            found = sorted(filter(None, [*found, other]), key=partial(_misfits, payload[at:]))
        if found[0] is None:
            raise malformed("Protobuf", "it names a message that its schema lacks")
        return messages.read(found[0], payload[at:])

    return read


def _message_at(choices: list[Any], indexes: list[int], counts_entries: bool) -> Any:
    """None if there is none, or only a map's entry."""
    for index in indexes:
        if index >= len(choices) or (message := choices[index]).GetOptions().map_entry:
            return None
        choices = [
            one for one in message.nested_types if counts_entries or not one.GetOptions().map_entry
        ]
    return message


def _misfits(payload: bytes, descriptor: Any) -> float:
    try:
        return len(UnknownFieldSet(GetMessageClass(descriptor).FromString(payload)))
    except DecodeError:
        return math.inf


def bare_protobuf_reader(schema: Schema, folder: Path) -> Reader:
    """For records with no prefix: of the file's one message that no other contains."""
    outermost = compiled(schema, folder).message_types_by_name.values()
    messages = _Messages(schema.name_fields)
    used = {f.message_type for one in outermost for f in one.fields if f.message_type != one}
    roots = [one for one in outermost if one not in used]
    if len(roots) != 1:
        names = ", ".join(root.name for root in roots) or "none"
        raise UnusableSchemaError(f"it needs one message that is no other's field, and has {names}")
    return partial(messages.read, roots[0])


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
