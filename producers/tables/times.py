"""Which of a table's columns give the events' time, and in what order the rows are."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pyarrow
from pyarrow import compute

from granulo.models.arrays import Floats
from granulo.pipeline.inputs import meanings
from granulo.pipeline.inputs.time_columns import are_clocks, event_time, time_form, time_parts
from granulo.producers.source import SourceError
from granulo.producers.tables import values
from granulo.producers.tables.columns import Column, Role, find_column

log = logging.getLogger(__name__)

LIKELY_EPOCHS = 1.1e9, 2.2e9  # 2004 to 2039
LEAST_SECONDS = 1e7  # smaller numbers are durations or spreadsheets' days
NEEDS_ORDER = re.compile(r"\d\d?[-/]\d\d?[-/]")
TIME_OF_DAY = r"[ ,T]+\d\d?:\d\d.*"


def is_unsettled(column: Column) -> bool:
    """Say whether it has dates that could be read in two ways, if only on other days."""
    if not column.has_dates or column.time_form in meanings.DATE_ORDERS:
        return False
    return not column.time_form or column.is_mostly(NEEDS_ORDER.match)


def settle_order(column: Column, later: pyarrow.Array) -> None:
    """Let further cells show which part of its dates is the day."""
    days = compute.replace_substring_regex(values.as_text(later), TIME_OF_DAY, "").unique()
    form = time_form([*column.sample[:: len(column.sample) // 20 + 1], *values.as_cells(days)])
    column.time_form = form


def choose_time(free: list[Column]) -> list[Column]:
    """Give the column of the events' time, and any other that has their time of day."""
    dated = [c for c in free if c.has_dates or (not c.role and c.is_mostly(_is_epoch))]
    clear = [column for column in dated if column.time_form and not column.may_be_ids]
    # Other numbers of an epoch's size may well be ids, even if they rise.
    plain = [c for c in clear if c.has_dates or meanings.is_time_name(c.name)]
    if plain and not any(meanings.trend_of(column.times) for column in plain):
        plain += [c for c in clear if c not in plain and meanings.trend_of(c.times)]
    chosen = {column.name: column for column in plain or clear}
    names = event_time({name: column.times for name, column in chosen.items()})
    found = [chosen[name] for name in names]
    if not any(meanings.trend_of(column.times) for column in found):
        for column in [column for column in dated if not column.time_form][:1]:
            why = _why_no_time(column)
            log.warning(
                "The hour and weekday of column %r are not learned, as %s.", column.name, why
            )
    return found


def with_time_of_day(date: Column, free: list[Column]) -> list[Column]:
    """Give a column that has been named as the time, and any that has the hours that it lacks."""
    clocks = {c.name: c for c in free if c.has_dates and are_clocks(c.times)}
    names = event_time({c.name: c.times for c in (date, *clocks.values())})
    return [date, *(clocks[name] for name in names[1:])]


def named_time(columns: list[Column], reference: str) -> list[Column]:
    """Find the one or two columns that a user has named, or stop if they hold no times."""
    parts = time_parts(reference, {column.name for column in columns})
    found = [find_column(columns, part) for part in parts]
    for column in found:
        check_time(column)
    return found


def check_time(column: Column) -> None:
    are_small = column.is_mostly(lambda cell: 0 <= _number(cell) < LEAST_SECONDS)
    if are_small or not column.time_form:
        raise SourceError(f"column {column.name!r} can't be the time, as {_why_no_time(column)}")


def time_columns(columns: list[Column]) -> list[Column]:
    """Give those that have been chosen, the date's first."""
    chosen = [column for column in columns if column.role == Role.TIME]
    return chosen + [column for column in columns if column.role == Role.TIME_OF_DAY]


def seconds_in(cells: Sequence[pyarrow.Array], form: meanings.TimeForm) -> Floats:
    """Read a column of times, or one of dates and one of times of day."""
    seconds = values.as_seconds(cells[0], form)
    for clock in cells[1:]:
        whole = compute.utf8_replace_slice(values.as_text(clock), 0, 0, "1970-01-01 ")
        seconds += np.nan_to_num(values.as_seconds(whole, "unknown"))
    return seconds


def _why_no_time(column: Column) -> str:
    if not column.sample:
        return "it is empty"
    if column.has_dates and not column.time_form:
        return (
            f"it holds {column.sample[0][:40]!r}, and its rows don't show which part is the day. "
            "Say which comes first, with --date-order day, month or year"
        )
    return (
        f"it holds {column.sample[0][:40]!r}. Write times as in 2026-03-01T09:30:00, "
        "or as seconds or milliseconds since 1970"
    )


def _number(cell: str) -> float:
    return -1 if (number := meanings.as_number(cell)) is None else number


def _is_epoch(cell: str) -> bool:
    """It may be in seconds, or in thousandths of them, or less."""
    first, last = LIKELY_EPOCHS
    is_long = cell[:10].isdecimal() and len(cell) >= 10
    return is_long and first <= (meanings.parse_time(cell) or 0) <= last
