"""What whole columns of times show: how their dates are written, and which is the events' own."""

import re
from collections.abc import Container, Mapping, Sequence
from itertools import product

from granulo.pipeline.inputs.meanings import (
    CLEAR_TREND,
    DATE_ORDERS,
    DAY,
    TimeForm,
    Times,
    is_time_name,
    parse_time,
    steps_of,
    trend_of,
)

PLAIN_TIME_NAMES = "ts", "time", "timestamp", "date", "datetime"
SHORT_DATE = re.compile(r"\d\d?[.-]\d\d?[.-]\d\d|\d{4}\.\d\d?\.\d\d?")


def time_form(values: Sequence[str]) -> TimeForm | None:
    """Give the form that reads the most of them. None: most are no times, or two forms tie."""
    readings = {form: tuple(parse_time(value, form) for value in values) for form in DATE_ORDERS}
    least = min(times.count(None) for times in readings.values())
    best = [form for form, times in readings.items() if times.count(None) == least]
    if "year_first" in best:  # in 13/01/26, the year is the end that changes less
        years = {f: len({t // (365.25 * DAY) for t in readings[f] if t is not None}) for f in best}
        best = [form for form in best if years[form] <= 2 * min(years.values())]
    if len({readings[form] for form in best}) > 1 or 2 * least >= len(values):
        return None
    return best[0] if len(best) == 1 else "unknown"


def are_versions(name: str, values: Sequence[str]) -> bool:
    """Say whether these could be dates only by chance, as 4.2.13 and 10-12-14 could."""
    short = [value for value in values if SHORT_DATE.fullmatch(value)]
    if is_time_name(name) or 2 * len(short) <= len(values):
        return False
    distinct = set(short)
    is_padded = all(len(value) == (10 if value[:4].isdecimal() else 8) for value in distinct)
    return not (is_padded and (len(distinct) > 20 or any(re.search(r"\b0", v) for v in distinct)))


def are_clocks(times: Times) -> bool:
    """Say whether they are times of day, which are read as if in the first days of 1970."""
    return all(abs(time) < 2 * DAY for time in times if time)


def event_time(columns: Mapping[str, Times]) -> tuple[str, ...]:
    """Name the column that says when the rows happened, or one of dates and one of times of day.

    Its place counts only where nothing else differs, as in a single row.
    """
    columns = {name: times for name, times in columns.items() if set(times) - {None}}
    clocks = [name for name, times in columns.items() if are_clocks(times)]
    dated = [name for name in columns if name not in clocks]
    found: dict[tuple[str, ...], Times] = {(name,): columns[name] for name in dated or clocks}
    for name, clock in product(dated, clocks):
        if not any(time % DAY for time in columns[name] if time):
            pairs = zip(columns[name], columns[clock], strict=True)
            found[name, clock] = [day and day + (since or 0) for day, since in pairs]
    return max(found, key=lambda names: _fitness(names[-1], found[names]), default=())


def time_parts(name: str, columns: Container[str]) -> list[str]:
    """`date+time` stands for two columns, unless one has that name."""
    return [name] if name in columns else name.split("+", 1)


def _fitness(name: str, times: Times) -> tuple[float, ...]:
    """A birth date doesn't follow the rows, and an export's time is the same in all."""
    known, is_ordered = [time for time in times if time is not None], abs(trend_of(times))
    is_lone, span = len(times) == 1, max(known) - min(known)
    return (
        len(known) > CLEAR_TREND * len(times),
        is_ordered,
        (is_lone or span > 0) and any(time % DAY for time in known),
        is_ordered * abs(sum(steps_of(times, 1))),
        name.lower() in PLAIN_TIME_NAMES,
        span > 0,
        -span,
        0 if is_lone else -min(known),  # an event comes before what follows from it
    )
