"""What the text in a table's cell looks like."""

import math
import re
from collections.abc import Callable

from granulo.pipeline.decoding.text import MISSING_CELL

DATE_OR_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[a-z]{3})[-/.](\d{4}|\d\d))([ T]\d\d?:\d\d.*)?"
    r"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    r"|(\d\d? [a-z]{3,9}\.?|[a-z]{3,9}\.? \d\d?),? (19|20)\d\d( .*)?"
    r"|\d\d?:\d\d(:\d\d(\.\d+)?)?",
    re.IGNORECASE,
)
SPACES = " \u00a0\u202f'"


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_CELL


def _number_reader(decimal: str, thousands: str) -> Callable[[str], float | None]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    pattern = re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")
    plain = str.maketrans(decimal, ".", thousands)

    def read(cell: str) -> float | None:
        number = float(cell.translate(plain)) if pattern.fullmatch(cell) else math.nan
        return number if math.isfinite(number) else None

    return read


NUMBER_READERS = {
    "point": _number_reader(".", thousands=f",{SPACES}"),
    "comma": _number_reader(",", thousands=f".{SPACES}"),
}


def is_number_with_sign(cell: str) -> bool:
    """Such as $1.23 or 3.1%, whose scale and currency a reader should not guess."""
    return is_number(cell.strip("$€£¥%° ").replace("-$", "-"))


def is_number(cell: str) -> bool:
    return any(read(cell) is not None for read in NUMBER_READERS.values())


def decimal_mark(cells: list[str]) -> str | None:
    """The mark under which more of the cells are numbers, if there is one."""
    point, comma = (
        sum(read(cell) is not None for cell in cells) for read in NUMBER_READERS.values()
    )
    return None if point == comma else "point" if point > comma else "comma"
