"""What a value that is no plain number can mean, in the form that kernels read."""

import math
import struct
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arithmetic import code_of as code_of
from granulo.pipeline.decoding.memo import remembered
from granulo.pipeline.decoding.packed import unpack
from granulo.pipeline.decoding.words import count_words, is_bag
from granulo.pipeline.inputs import meanings

# A value may be missing as either type, may suggest either, and may be each of the last four.
NO_NUMBER, NO_CATEGORY, LIKE_NUMBER, LIKE_CATEGORY = 1, 2, 4, 8
UNREADABLE, PLACEHOLDER, FRACTION, BOOLEAN = 16, 32, 64, 128  # a fraction here is an unquoted one
# A sentence is surely text, as are tags. Any collection is read as tags where the user says so.
SENTENCE, COLLECTION, SENTENCE_WORDS = 256, 512, 4
UNAVAILABLE = "__debezium_unavailable_value"  # a column that the database left out of a change


class Reading(NamedTuple):
    flags: int
    name: int = 0  # the code of the class or the stream that it names, or 0
    code: float = 0.0  # the same for a category
    low: float = math.nan  # these two differ in an interval
    high: float = math.nan


READING = np.dtype(list(zip(Reading._fields, ["<i8"] * 2 + ["<f8"] * 3, strict=True)))
PACKED = struct.Struct("<2q3d")


def scalar_of(value: Any) -> Any:
    """Without the wrapper that makes text a category."""
    return value.get("category") if type(value) is dict else value


def reading_of(value: Any) -> Reading:
    match value:
        case None:
            return Reading(NO_NUMBER | NO_CATEGORY)
        case str():
            return _of_text(value)
        case bool():
            return _of_text(meanings.as_name(value))
        case int() | float() if abs(value) < math.inf:
            flags = LIKE_NUMBER | FRACTION * bool(value % 1)
            flags |= PLACEHOLDER * meanings.is_placeholder(value)
            code, number = code_of(meanings.as_name(value)), float(max(min(value, 1e308), -1e308))
            return Reading(flags, code, code, number, number)
        case {"category": str(text)} if meanings.as_boolean(text) is not None:
            return _of_text(text)._replace(flags=BOOLEAN | LIKE_CATEGORY, name=0)
        case {"category": str(text)}:
            is_missing = meanings.is_missing(text, meanings.MISSING_CATEGORY)
            flags = NO_NUMBER | NO_CATEGORY if is_missing else LIKE_CATEGORY
            return Reading(flags, 0, code_of(meanings.as_category(text)))
        case [low, high] if {int, float, str}.issuperset(map(type, value)):
            low, high = reading_of(low).low, reading_of(high).low
            if low <= high:
                return Reading(LIKE_NUMBER, 0, 0.0, low, high)
    # A table sends an empty object for a cell that it could not read.
    if type(value) is not list and not (type(value) is dict and value and "category" not in value):
        return Reading(UNREADABLE)
    if not value:
        return reading_of(None)
    is_text = is_bag(value) if isinstance(value, dict) else _has_word(value)
    return Reading(UNREADABLE | COLLECTION | SENTENCE * is_text)


def _has_word(values: list[Any]) -> bool:
    texts = takewhile(lambda value: type(value) is str, values)
    return any(math.isnan(_of_text(text).low) and not meanings.is_missing(text) for text in texts)


def _of_text(text: str) -> Reading:
    """Booleans and quoted whole numbers suit either type."""
    if text == UNAVAILABLE:
        return reading_of(None)
    name = meanings.as_name(text)
    code = code_of(name) if name else 0
    if (boolean := meanings.as_boolean(text)) is not None:
        return Reading(BOOLEAN, code, code_of(meanings.as_category(text)), boolean, boolean)
    if (number := meanings.as_number(text)) is None:
        flags = LIKE_CATEGORY | NO_CATEGORY * meanings.is_missing(text, meanings.MISSING_CATEGORY)
        flags |= SENTENCE * (meanings.is_prose(text) and count_words(text) >= SENTENCE_WORDS)
        return Reading(flags | (NO_NUMBER | PLACEHOLDER) * meanings.is_missing(text), code, code)
    number = number if math.isfinite(number) else math.nan
    flags = LIKE_NUMBER * (number % 1 > 0) | PLACEHOLDER * meanings.is_placeholder(text)
    return Reading(flags, code, code, number, number)


read_packed = remembered(lambda raw: PACKED.pack(*reading_of(unpack(raw))), 2**17)
