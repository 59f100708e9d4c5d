"""What every format is given, and gives."""

from collections.abc import Callable, Set
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import fields
from pydantic_core import from_json

from granulo.pipeline.errors import Cause, RefusedError

MOST_VALUES = 200_000  # in one record, so that a few bytes can't ask for much time or memory
# What odd content raises where other content is expected. The machine's faults are not among them.
CONTENT_ERRORS = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError

WHOLE_NUMBERS = range(-(2**63), 2**64)  # that MessagePack has
LONG_NUMBER = 1  # the extension that holds the decimal digits of any other
QUICK_DEPTH = 6

Document = dict[str, Any]
Reader = Callable[[bytes], Document | bytes]  # bytes are a bare row, already packed


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    imports: dict[str, str]  # the texts that it refers to, by name, each after those that it needs
    name_fields: Set[str] = frozenset()  # those whose raw bytes are read as text


class UnusableSchemaError(Exception):
    """The message says why."""


def name_fields(*sections: Any) -> frozenset[str]:
    """The last parts of the paths of ids, labels and streams, in `fields` or `label_fields`."""
    paths = (
        getattr(one, part, None) for one in sections for part in ("id", "label", "stream", "entity")
    )
    return frozenset({"id", "label"} | {path.rpartition(".")[2] for path in paths if path})


def parse_json(text: str | bytes) -> Any:
    """It takes NaN and Infinity, as many encoders write them, but no lone surrogate."""
    return from_json(text, cache_strings="keys")


def _nested(depth: int) -> Any:
    """Return the type of JSON up to a depth."""
    plain: Any = str | int | float | bool | None
    if not depth:
        return plain
    inner = _nested(depth - 1)
    return plain | list[inner] | dict[str, inner]  # type: ignore[valid-type]


# Its own limit on depth would depend on how deep Python's stack happens to be.
_parse_quickly = msgspec.json.Decoder(dict[str, _nested(QUICK_DEPTH)]).decode  # type: ignore[misc]
_encode = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(ext_hook=lambda _, digits: int(bytes(digits))).decode


def pack(value: Any) -> bytes:
    try:
        return _encode(value)
    except OverflowError:
        return _encode(_with_extensions(value))


def _with_extensions(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        value = {part.encode_name: getattr(value, part.name) for part in fields(value)}
    if type(value) is dict:
        return {name: _with_extensions(part) for name, part in value.items()}
    if type(value) in (list, tuple):
        return list(map(_with_extensions, value))
    is_long = type(value) is int and value not in WHOLE_NUMBERS
    return msgspec.msgpack.Ext(LONG_NUMBER, b"%d" % value) if is_long else value


def json_object(value: bytes | memoryview) -> Document:
    try:
        return _parse_quickly(value)  # type: ignore[no-any-return]
    except ValueError:
        pass  # the slower library takes more, and says what is wrong
    try:
        document = parse_json(bytes(value))
    except ValueError as error:
        raise malformed("JSON", error) from None
    if type(document) is not dict:
        raise RefusedError(Cause.MALFORMED, "the record is not a JSON object")
    return document


def packed_if_plain(marks: frozenset[str], value: bytes) -> bytes:
    """Parse and pack JSON in the libraries alone. It gives nothing for an object with such a key.

    Nor does it if they fail, and the caller then finds out why.
    """
    try:
        document = _parse_quickly(value)
        return _encode(document) if marks.isdisjoint(document) else b""
    except CONTENT_ERRORS:
        return b""


def malformed(kind: str, problem: object) -> RefusedError:
    return RefusedError(Cause.MALFORMED, f"the record is not valid {kind}: {str(problem)[:200]}")


def too_many_values() -> RefusedError:
    return RefusedError(Cause.OVER_LIMIT, f"the record holds over {MOST_VALUES:,} values")
