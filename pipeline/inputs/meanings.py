"""What a single value means: a name, a number, a time, an id, or that it is missing.

Streams, tables and the Python API all ask here, so the same data is read alike in every format.
"""

import math
import re
import unicodedata
from collections.abc import Container, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Literal

Scalar = str | int | float  # a boolean is an int

# Markers of a missing value, in lower case. Each set has more that could also be a real name.
NEVER_NAMES = frozenset({"", "?", r"\n", "<na>", "<null>", "(null)", "[null]", "<nil>"})
MISSING_CATEGORY = NEVER_NAMES | {"n/a", "#n/a"}
MISSING_CELL = MISSING_CATEGORY | {"na", "nan", "null"}  # NA may be North America
MISSING_NUMBER = MISSING_CELL | {"none", "nil", "nat", "undefined", "-", "--", "."}
# What a division by zero leaves, in programs and in spreadsheets.
FAILED_NUMBER = re.compile(r"(?i)[+-]?(inf|infinity|∞|nan|1\.#\w+)|#[a-z/0]+[!?]")

NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
BOOLEANS = {"true": True, "false": False}


def is_missing(text: str, markers: frozenset[str] = MISSING_NUMBER) -> bool:
    """The default suits a number, and a feature whose type is not known yet."""
    return text.strip().lower() in markers


def is_no_number(text: str) -> bool:
    """Say whether it is what a column of numbers has where there is none."""
    return is_missing(text) or bool(FAILED_NUMBER.fullmatch(text.strip()))


def as_number(text: str) -> float | None:
    return float(text) if NUMBER.fullmatch(text.strip()) else None


def as_boolean(text: str) -> bool | None:
    return BOOLEANS.get(text.strip().lower())


def is_fraction(text: str) -> bool:
    """Such text is most likely a measurement, while a whole number may well be a code."""
    return (as_number(text) or 0) % 1 > 0


def as_name(value: Scalar, known: Container[object] = ()) -> str:
    """Name a class or a stream, so that `1`, `1.0`, `"1"` and `" 1.0 "` are the same one.

    A boolean keeps its spelling, as predictions repeat it, unless `known` spells it another way.
    """
    if type(value) is bool:
        name = "true" if value else "false"
    elif isinstance(value, str):
        name = tidy_name(value)
    else:
        return str(value if value % 1 else int(value))
    if (lower := name.lower()) in BOOLEANS and name not in known:
        return next((s for s in (lower, lower.title(), lower.upper()) if s in known), name)
    return name


def as_category(value: Scalar, known: Container[object] = ()) -> str:
    """This is `as_name`, but a boolean that is new to `known` is always in lower case."""
    name = as_name(value, known)
    return name.lower() if name.lower() in BOOLEANS and name not in known else name


@lru_cache(maxsize=4096)
def tidy_name(text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    whole = WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


# Free text

LETTER = re.compile(r"[^\W\d_]")
ADDRESS = re.compile(r"(?i)([a-z][a-z0-9+.-]*://|www\.|([a-z0-9-]+\.)+[a-z]{2,}/|/[^/\s]+[/?])\S")
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]")
LEAST_WORDS = 3  # two are often a name, such as New York
LEAST_UNSPACED = 6  # characters
JUDGED_CHARACTERS = 200


def is_prose(text: str) -> bool:
    """Say whether it looks like free text: several words in any script, a log line or a URL."""
    start = text.lstrip()[:JUDGED_CHARACTERS]
    if len(words := start.split()) >= LEAST_WORDS and sum(map(_has_letter, words)) > 1:
        return not _readings(start)
    return bool(ADDRESS.match(start)) or len(UNSPACED.findall(start)) >= LEAST_UNSPACED


def _has_letter(word: str) -> bool:
    return bool(LETTER.search(word))


# Times

# What earlier times have shown: which part of 01/02/03 is which, or what 20260301 counts.
TimeForm = Literal["unknown", "day_first", "month_first", "year_first", "dates", "seconds"]
Times = Sequence[float | None]  # a column's
DATE_ORDERS: dict[TimeForm, str] = {"day_first": "dmy", "month_first": "mdy", "year_first": "ymd"}

LATEST_EPOCH = 1e11  # a larger number counts in thousandths, or less
FIRST_DATE, LAST_DATE = 19700101, 21001231
LEAST_COUNT = 100_000  # a smaller number may well stand for a time that is missing
DAY = 86_400
CLEAR_TREND, LEAST_STEPS = 0.8, 10
LONGEST_TIME = 80  # characters
READ_AS_DATES = (
    "Times such as {:.0f} are read as dates, since as seconds they would be in 1970. To be sure of "
    "how they are read, send ISO 8601."
)
# A zone's name counts only beside its offset, as CST and IST each stand for several.
CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])\.?m\b\.?)? ?(?:z|utc|gmt)?"
    r"(?:([+-])(\d\d?):?(\d\d)?(?: [a-z]{3,5}\b| ?\(.*\)|\[.*\])?)?",
    re.ASCII,
)
FILLER = re.compile(
    r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b|\b(at|of|utc|gmt)\b"
    r"|(?<=\d)(st|nd|rd|th|t|z)\b"
)
DATE = re.compile(r"[ ,.]*(\d{1,4}|[a-z]+)([-/., ]+)(\d\d?|[a-z]+)[-/., ]+(\d{1,4})[-:, ]*", re.A)
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
MONTHS = {name[:n]: str(i) for i, name in enumerate(MONTH_NAMES, 1) for n in (3, 4, None)}


def seconds_of(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_time(value: object, form: TimeForm = "unknown") -> float | None:
    """Give seconds since 1970, or None if it takes a guess, as 01/02/2026 does with no `form`."""
    if type(value) is float and 0 <= value <= LATEST_EPOCH:
        return value
    if not isinstance(value, (str, int, float)):
        return None
    if isinstance(value, str) and (len(value) == 8 or not value.replace(".", "").isdecimal()):
        try:  # `suppress` takes longer than the parsing
            return seconds_of(datetime.fromisoformat(value.removesuffix(" UTC")))
        except ValueError:
            pass
    try:
        seconds = float(value)
    except OverflowError:
        return None
    except ValueError:
        readings = _readings(str(value))
        times = {readings.get(form)} if form in DATE_ORDERS else set(readings.values())
        return times.pop() if len(times) == 1 else None
    while math.inf > seconds > LATEST_EPOCH:
        seconds /= 1000
    return seconds if math.isfinite(seconds) else None


def read_time(value: object, form: TimeForm) -> tuple[float | None, TimeForm]:
    """Read the next of a stream's times, and give the form that it and the earlier ones show."""
    time = parse_time(value, form)
    if time is None:
        return None, form
    if form == "unknown" and type(value) is str and not value[:4].isdecimal():
        orders = list(_readings(value))
        if len(orders) == 1:
            return time, orders[0]
    if not LEAST_COUNT <= time <= LAST_DATE or form not in ("unknown", "dates"):
        return time, form
    if time < FIRST_DATE:  # seconds pass through smaller numbers before they can look like a date
        return time, "seconds" if form == "unknown" else form
    return (time, form) if (day := _compact_date(time)) is None else (day, "dates")


def looks_like_time(text: str) -> bool:
    """Say whether it could be a date, in any order, or a time of day."""
    if (number := as_number(text)) is not None:
        return len(text) == 8 and text[:2] in ("19", "20") and _compact_date(number) is not None
    return _is_iso_date(text) or bool(_readings(text))


def trend_of(times: Times) -> int:
    """Give 1 if they rise on the whole, -1 if they fall, and otherwise 0."""
    steps = steps_of(times, len(times) // 4 + 1)
    is_clear = abs(sum(steps)) > CLEAR_TREND * len(steps) and len(steps) >= LEAST_STEPS
    return (1 if sum(steps) > 0 else -1) * is_clear


def steps_of(times: Times, lag: int) -> list[int]:
    known = [time for time in times if time is not None]
    return [1 if b > a else -1 for a, b in zip(known, known[lag:], strict=False) if a != b]


def _is_iso_date(text: str) -> bool:
    """A log line may start with one."""
    return bool(ISO_DATE.fullmatch(text)) and not is_prose(text)


def _compact_date(number: float) -> float | None:
    return _iso_time(f"{number:.0f}") if number % 1 == 0 else None


def _iso_time(text: str) -> float | None:
    try:
        return seconds_of(datetime.fromisoformat(text))
    except ValueError:
        return None


def _readings(text: str) -> dict[TimeForm, float]:
    """Give the time under each order in which it is one."""
    if len(text := text.strip().lower()) > LONGEST_TIME:
        return {}
    if not (clock := CLOCK.search(text)):
        return _days(text)
    hour, rest, half, sign, zone_hours, zone_minutes = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    zone = f"{sign}{zone_hours:0>2}:{zone_minutes:0>2}" if sign else ""
    if (since := _iso_time(f"1970-01-01T{hours:02}{rest}{zone}")) is None:
        return {}
    day = f"{text[: clock.start()]} {text[clock.end() :]}"
    days = dict.fromkeys(DATE_ORDERS, 0.0) if day.strip() in ("", "t") else _days(day)
    return {form: midnight + since for form, midnight in days.items()}


@lru_cache(maxsize=1024)
def _days(text: str) -> dict[TimeForm, float]:
    if not (match := DATE.fullmatch(FILLER.sub(" ", text))):
        return {}
    first, separator, second, third = match.groups()
    parts, days = [MONTHS.get(part, part) for part in (first, second, third)], {}
    if separator[0] in ", " and first not in MONTHS and second not in MONTHS:
        return {}  # a list of numbers
    evident = None  # the order, where the date itself shows it
    if first in MONTHS:
        evident = "mdy"
    elif len(first) == 4:
        evident = "ymd"
    elif second in MONTHS or separator[0] == ".":  # dots come only after a day
        evident = "dmy"
    for form, order in DATE_ORDERS.items():
        year, month, day = (parts[(evident or order).index(letter)] for letter in "ymd")
        if len(year) == 2:  # as POSIX has it
            year = ("20" if year < "69" else "19") + year
        with suppress(ValueError):
            if len(year) == 4:
                days[form] = (date(int(year), int(month), int(day)) - date(1970, 1, 1)).days * 864e2
    return days


# Ids and raw times, which a model should not learn

ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid))|.*[a-z]I[Dd]")
TIME_NAME = re.compile(
    r"(?i:(.*[ _.])?(ts|time|timestamp|date|datetime|epoch|at)(_[mun]?s)?)"
    r"|.*[a-z](At|Time|Date|Timestamp)"
)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?", re.ASCII)
# With a clock or a whole year. 4.2.13 and 2024.1.5 may be versions, and 10-12-14 a size.
PLAINLY_DATED = re.compile(r".*:.*|(?![\d.]{,9}$).*\b(19|20)\d\d\b.*")
LEAST_EPOCH = 1e9  # 2001; a smaller number under a time's name is a duration


def is_id_name(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name))


def is_time_name(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(name))


def is_placeholder(value: object) -> bool:
    """Say whether it stands for an id or a time that is not set, as 0 does in proto3."""
    if isinstance(value, str):
        return is_missing(value) or as_number(value) in (0, -1)
    return value in (0, -1)


def may_be_id(name: str, value: object) -> bool:
    """A row's own id and a merchant's look alike, until their values are seen to repeat."""
    if isinstance(value, str):
        return is_id_name(name) and not is_fraction(value)
    return (type(value) is int or (type(value) is float and value % 1 == 0)) and is_id_name(name)


def is_raw_time(name: str, value: object) -> bool:
    """Say whether it is a date, in any order. A time of day alone is none, as it comes again."""
    if isinstance(value, str):
        if (number := as_number(value)) is None:
            is_dated = any(abs(time) > 2 * DAY for time in _readings(value).values())
            is_clear = is_dated and (is_time_name(name) or PLAINLY_DATED.fullmatch(value))
            return bool(is_clear or _is_iso_date(value))
        value = number
    if not isinstance(value, (int, float)) or not is_time_name(name):
        return False
    return value >= LEAST_EPOCH or (FIRST_DATE <= value <= LAST_DATE and bool(_compact_date(value)))
