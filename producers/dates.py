"""A column's dates and times, in whichever order its first rows show them to be written."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache, partial

from granulo.pipeline.decoding.times import parse_time

DATE_OR_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[a-z]{3})[-/.](\d{4}|\d\d))(,?[ T]\d\d?:\d\d.*)?"
    r"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    r"|(\d\d? [a-z]{3,9}\.?|[a-z]{3,9}\.? \d\d?),? (19|20)\d\d(,? .*)?"
    r"|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?",
    re.IGNORECASE,
)
CLOCK = re.compile(r"(\d\d?)(:\d\d[\d:.]*(?:Z|[+-][\d:]+)?) ?(?:([ap])m)?$", re.IGNORECASE)
# Dots come only after a day. Any other separator is made a space.
DATE_FORMATS = (
    *("%d.%m.%Y", "%d.%m.%y", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
)
SEPARATORS = re.compile(r"(?:[-/, ]|(?<=[a-z])\.)+", re.IGNORECASE)

TimeReader = Callable[[str], float | None]


def time_reader(cells: list[str]) -> TimeReader | None:
    """None if most are no times, or if they could be read in two ways, as 01/02/2026 can."""
    if 2 * sum(parse_time(cell) is not None for cell in cells) > len(cells):
        return parse_time
    readers = [partial(_read, date_format) for date_format in DATE_FORMATS]
    readings = [tuple(map(read, cells)) for read in readers]
    failures = [times.count(None) for times in readings]
    least = min(failures)
    best = {times for times, count in zip(readings, failures, strict=True) if count == least}
    return readers[failures.index(least)] if len(best) == 1 and 2 * least < len(cells) else None


def _read(date_format: str, cell: str) -> float | None:
    clock = CLOCK.search(cell) if len(cell) < 50 else None
    day = _iso_date(date_format, cell[: clock.start()] if clock else cell)
    if not (day and clock):
        return parse_time(day)
    hour, rest, half = clock.groups()
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
    return parse_time(f"{day}T{hours:02}{rest}")


@lru_cache(maxsize=1024)
def _iso_date(date_format: str, text: str) -> str | None:
    if not text:  # a time of day alone
        return "1970-01-01"
    try:
        moment = datetime.strptime(SEPARATORS.sub(" ", text).strip(), date_format)
    except ValueError:
        return None
    return moment.date().isoformat()
