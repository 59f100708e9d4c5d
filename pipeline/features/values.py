"""What one feature's value means."""

import math
import re
from typing import Any

import msgspec

from granulo.pipeline.decoding.events import as_text
from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted
from granulo.pipeline.settings import FeatureType, Limits

MISSING_CATEGORY = frozenset({"", "?", "n/a", "#n/a"})
# Among categories these can be real: NA may be North America.
MISSING = MISSING_CATEGORY | {"na", "nan", "null", "none", "-"}
NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Interval(msgspec.Struct, array_like=True, gc=False):
    low: float
    high: float

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError(f"is the interval [{self.low}, {self.high}], whose ends are reversed")


Value = float | Interval | str | None  # text is a category, and None is missing
Values = dict[str, Value]


def parse_value(name: str, raw: Any, known_type: FeatureType | None, limits: Limits) -> Value:
    """While a feature has no type, text and booleans are categories and the rest are numbers."""
    kind = type(raw)
    markers = MISSING_CATEGORY if known_type == "category" else MISSING
    if raw is None or (kind is str and raw.strip().lower() in markers):
        return None
    if known_type == "category" and kind is float and raw % 1:
        raise _bad(name, f"is a category, but {raw} is a measurement; quote it if it is a name")
    if known_type == "category" or (known_type is None and kind in (str, bool)):
        return as_text(raw, f"feature {quoted(name)}", limits)
    if kind is not list:
        return _number(name, raw, limits)
    if len(raw) != 2:
        raise _bad(name, "is a list, but an interval has exactly two numbers")
    try:
        return Interval(_number(name, raw[0], limits), _number(name, raw[1], limits))
    except ValueError as error:
        raise _bad(name, str(error)) from None


def _number(name: str, raw: Any, limits: Limits) -> float:
    kind = type(raw)
    if not (kind is float or kind is int or (kind is str and NUMBER.fullmatch(raw.strip()))):
        found = "is nested" if kind in (list, dict) else f"is {quoted(raw)}"
        raise _bad(name, f"must be a number, but {found}")
    number = float(raw)
    if math.fabs(number) > limits.magnitude:
        raise over_limit(f"feature {quoted(name)} is {number}", "magnitude", limits.magnitude)
    return number


def _bad(name: str, problem: str) -> RefusedError:
    return RefusedError(Cause.BAD_FIELD, f"feature {quoted(name)} {problem}")
