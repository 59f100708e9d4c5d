"""What a piece of text means: a name, a number, or that the value is missing."""

import re
import unicodedata
from functools import lru_cache

# Markers of a missing value, in lower case. Each set has more that could also be a real name.
NEVER_NAMES = frozenset({"", "?"})
MISSING_CATEGORY = NEVER_NAMES | {"n/a", "#n/a"}
MISSING_CELL = MISSING_CATEGORY | {"na", "nan", "null"}  # NA may be North America
MISSING_NUMBER = MISSING_CELL | {"none", "-"}

NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")


def as_name(value: str | float) -> str:
    """Of a class or a category, so that `1`, `1.0`, `"1"` and `" 1.0 "` are the same one."""
    if isinstance(value, str):
        return tidy_name(value)
    if type(value) is bool:
        return "true" if value else "false"
    return str(value if value % 1 else int(value))


@lru_cache(maxsize=4096)
def tidy_name(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    whole = WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def as_number(text: str) -> float | None:
    return float(text) if NUMBER.fullmatch(text.strip()) else None


def is_fraction(text: str) -> bool:
    """Such text is most likely a measurement, while a whole number may well be a code."""
    return (as_number(text) or 0) % 1 > 0
