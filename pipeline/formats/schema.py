"""What every format is given, and gives."""

from collections.abc import Callable, Set
from typing import Any, NamedTuple

from pydantic_core import from_json

from granulo.pipeline.errors import Cause, RefusedError

MOST_VALUES = 200_000  # in one record, so that a few bytes can't ask for much time or memory
# What odd content raises where other content is expected. The machine's faults are not among them.
CONTENT_ERRORS = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError

Document = dict[str, Any]
Reader = Callable[[bytes], Document | bytes]  # bytes are JSON


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    imports: dict[str, str]  # the texts that it refers to, by name, each after those that it needs
    name_fields: Set[str] = frozenset()  # those whose raw bytes are read as text


class UnusableSchemaError(Exception):
    """The message says why."""


def name_fields(*sections: Any) -> frozenset[str]:
    """The last parts of the paths of ids, labels and streams, in `fields` or `label_fields`."""
    paths = (getattr(one, part) for one in sections if one for part in ("id", "label", "stream"))
    return frozenset({"id", "label"} | {path.rpartition(".")[2] for path in paths if path})


def parse_json(text: str | bytes) -> Any:
    """It takes NaN and Infinity, as many encoders write them, but no lone surrogate."""
    return from_json(text, cache_strings="keys")


def json_object(value: bytes) -> Document:
    try:
        document = parse_json(value)
    except ValueError as error:
        raise malformed("JSON", error) from None
    if type(document) is not dict:
        raise RefusedError(Cause.MALFORMED, "the record is not a JSON object")
    return document


def malformed(kind: str, problem: object) -> RefusedError:
    return RefusedError(Cause.MALFORMED, f"the record is not valid {kind}: {str(problem)[:200]}")


def too_many_values() -> RefusedError:
    return RefusedError(Cause.OVER_LIMIT, f"the record holds over {MOST_VALUES:,} values")
