"""What the text in a table's cell looks like."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from granulo.pipeline.inputs import meanings

# Letters count only before a symbol (R$) or apart from the digits, since CAD001 is a code.
CURRENCY = r"[A-Z]{0,2}[$¢£¤¥฿\u20a0-\u20c0]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?)(?= |$)"
SYMBOL = re.compile(rf"{CURRENCY}|[%‰]|°[CF]?")
PLAIN = re.compile(r"[+-]?[0-9.,]+")
USUAL = r"^-?[0-9]{{1,20}}([{}][0-9]+)?$"  # with its decimal mark; Arrow can match and read these
USUAL_POINT = re.compile(USUAL.format("."))
FORMATTED = re.compile(
    rf"([-+(]?) ?({CURRENCY})? *([-+(]?)([.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][+-]?\d+)?)([-)]?)"
    rf" ?({SYMBOL.pattern}|[^\W\d_]{{1,10}}(?:/[a-z]{{1,3}})?[23]?)?([-)]?)"
)
ACCOUNTING_ZERO = re.compile(rf"({CURRENCY}) *-|- ({CURRENCY})")
SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
PLAIN_MARKS = str.maketrans("\u2212\u2013\u2019", "--'")  # minus, dash and Swiss apostrophe


class Amount(NamedTuple):
    """`($1,200.50)` has the numeral `-1,200.50` and the unit `$`."""

    numeral: str
    unit: str = ""

    @property
    def is_number(self) -> bool:
        """With a word, as in `12 kg` or `3rd`, it takes the rest of the column to tell."""
        return not self.unit or bool(SYMBOL.fullmatch(self.unit))


is_missing = partial(meanings.is_missing, markers=meanings.MISSING_CELL)


def _number_reader(decimal: str, thousands: str) -> Callable[[str], float | None]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    pattern = re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")
    plain = str.maketrans(decimal, ".", thousands)

    def read(numeral: str) -> float | None:
        number = float(numeral.translate(plain)) if pattern.fullmatch(numeral) else math.nan
        return number if math.isfinite(number) else None

    return read


NUMBER_READERS = {
    "point": _number_reader(".", thousands=", '"),
    "comma": _number_reader(",", thousands=". '"),
}


def as_amount(cell: str) -> Amount | None:
    if USUAL_POINT.fullmatch(cell):
        return Amount(cell)
    amount = Amount(cell) if PLAIN.fullmatch(cell) else _without_formatting(cell)
    if amount and any(read(amount.numeral) is not None for read in NUMBER_READERS.values()):
        return amount
    return None


def _without_formatting(cell: str) -> Amount | None:
    text = unicodedata.normalize("NFKC", cell).translate(PLAIN_MARKS)
    if not (match := FORMATTED.fullmatch(text)):
        zero = ACCOUNTING_ZERO.fullmatch(text)
        return Amount("0", zero[1] or zero[2]) if zero else None
    first, before, second, digits, third, after, last = match.groups("")
    sign = SIGNS.get(first + second + third + last)
    return None if sign is None or (before and after) else Amount(sign + digits, before or after)


def is_number(cell: str) -> bool:
    return (amount := as_amount(cell)) is not None and amount.is_number


def decimal_mark(numerals: Iterable[str]) -> str | None:
    """Find the mark under which more of them are numbers, if there is one."""
    marked = [numeral for numeral in numerals if "." in numeral or "," in numeral]
    point, comma = (
        sum(read(numeral) is not None for numeral in marked) for read in NUMBER_READERS.values()
    )
    return None if point == comma else "point" if point > comma else "comma"
