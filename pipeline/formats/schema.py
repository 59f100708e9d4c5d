"""What every format is given, and gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

from granulo.pipeline.errors import Cause, RefusedError

MOST_VALUES = 200_000  # in one record, so that a few bytes can't ask for much time or memory

Document = dict[str, Any]
Reader = Callable[[bytes], Document | bytes]  # bytes are JSON


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    imports: dict[str, str]  # the texts that it refers to, by name, each after those that it needs


class UnusableSchemaError(Exception):
    """The message says why."""


def malformed(kind: str, problem: object) -> RefusedError:
    return RefusedError(Cause.MALFORMED, f"the record is not valid {kind}: {str(problem)[:200]}")


def too_many_values() -> RefusedError:
    return RefusedError(Cause.OVER_LIMIT, f"the record holds over {MOST_VALUES:,} values")
