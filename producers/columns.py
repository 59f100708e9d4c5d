"""The part that each column of a table plays, judged from its name and its first rows."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from granulo.pipeline.decoding.text import NEVER_NAMES
from granulo.pipeline.decoding.times import parse_time
from granulo.producers.cells import (
    DATE_OR_TIME,
    NUMBER_READERS,
    decimal_mark,
    is_missing,
    is_number,
    is_number_with_sign,
)
from granulo.producers.source import SourceError, TableOptions

log = logging.getLogger(__name__)

LABEL_NAMES = ("label", "class", "target")
ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|index)|row[ _]?(no|num|number)?|unnamed:? \d+|#)|.*[a-z]I[Dd]"
)
TIME_NAME = re.compile(r"(.*[ _])?(ts|time|timestamp|date|datetime|epoch)|.*_at", re.I)
LEAST_EPOCH = 1e7  # smaller numbers under such a name are durations or scaled dates: features
STRAY_SHARE = 0.05  # of a numeric column's cells, that can be text and count as damage
FEW_CLASSES = 20
MOST_NUMBERED_CLASSES = 50
TELLING_ROWS = 20  # it takes this many to tell an id from chance


class Role(Enum):
    NUMBER = auto()
    CATEGORY = auto()
    UNSEEN = auto()  # a feature with no value in the first rows
    LABEL = auto()
    INCUMBENT = auto()
    ROW_ID = auto()
    TIME = auto()  # the event's
    OTHER_TIME = auto()
    IGNORED = auto()


FEATURE_ROLES = (Role.NUMBER, Role.CATEGORY, Role.UNSEEN)


@dataclass
class Column:
    position: int  # from 0
    name: str
    sample: list[str]  # the cells that aren't missing
    role: Role | None = None
    decimal: str = "point"
    is_missing: Callable[[str], bool] = is_missing


def assign_roles(columns: list[Column], options: TableOptions) -> None:
    """Give a role to each column that has none, or stop where a guess could be wrong."""
    for reference in options.category:
        column = find_column(columns, reference)
        column.role, column.is_missing = Role.CATEGORY, NEVER_NAMES.__contains__
    for reference in options.ignore:
        find_column(columns, reference).role = Role.IGNORED
    if options.incumbent:
        find_column(columns, options.incumbent).role = Role.INCUMBENT
    if options.time:
        _name_time(find_column(columns, options.time))
    label = find_column(columns, options.label) if options.label else _default_label(columns)
    if label.role == Role.INCUMBENT:
        raise SourceError(f"column {label.name!r} can't be both the label and the incumbent")
    label.role = Role.LABEL
    if label.sample and (problem := _why_no_class(label.sample)):
        log.warning("The label, %r, doesn't look like a class: %s.", label.name, problem)

    for column in columns:
        column.role = column.role or _role_of(column)
    if not options.time:
        _choose_time([column for column in columns if column.role == Role.OTHER_TIME])
    if not any(column.role in FEATURE_ROLES for column in columns):
        raise SourceError("no column is left to be a feature")
    numeric = [column for column in columns if column.role in (Role.NUMBER, Role.UNSEEN)]
    usual = options.decimal or decimal_mark([cell for c in numeric for cell in c.sample])
    for column in numeric:
        column.decimal = options.decimal or _decimal_of(column, usual)


def find_column(columns: list[Column], reference: str) -> Column:
    matches = (
        [column for column in columns if column.name == reference]
        or [column for column in columns if column.name.lower() == reference.lower()]
        or [column for column in columns if str(column.position + 1) == reference]
    )
    if len(matches) != 1:
        names = ", ".join(column.name for column in columns[:30])
        raise SourceError(
            f"{reference!r} is not one column; give a number from 1 to {len(columns)}, "
            f"or a name: {names}{', …' if len(columns) > 30 else ''}"
        )
    return matches[0]


def _choose_time(candidates: list[Column]) -> None:
    if time := next(filter(_has_clear_times, candidates), None):
        time.role = Role.TIME
    elif candidates and candidates[0].sample:
        log.warning(
            "The hour and weekday of column %r are not learned, as it holds %r. To use them, write "
            "times as in 2026-03-01T09:30:00.",
            candidates[0].name,
            candidates[0].sample[0][:40],
        )


def _name_time(column: Column) -> None:
    are_small = _most(column.sample, sum(map(is_number, column.sample))) and not _are_epochs(
        column.sample
    )
    if not _has_clear_times(column) or are_small:
        unclear = [cell for cell in column.sample if are_small or parse_time(cell) is None]
        problem = f"holds {unclear[0][:40]!r}" if unclear else "is empty"
        raise SourceError(
            f"column {column.name!r} can't be the time, as it {problem}. Write times as in "
            "2026-03-01T09:30:00, or as seconds or milliseconds since 1970"
        )
    column.role = Role.TIME


def _has_clear_times(column: Column) -> bool:
    return _most(column.sample, sum(parse_time(cell) is not None for cell in column.sample))


def _default_label(columns: list[Column]) -> Column:
    candidates = [
        column for column in columns if column.role not in (Role.IGNORED, Role.TIME, Role.INCUMBENT)
    ] or columns
    named = [column for column in candidates if column.name.lower() in LABEL_NAMES]
    if len(named) > 1:
        names = " and ".join(repr(column.name) for column in named)
        raise SourceError(f"both {names} could be the label; choose with --label COLUMN")
    label = named[0] if named else candidates[-1]
    if not named and (problem := _why_no_class(label.sample)):
        raise SourceError(
            f"the last column, {label.name!r}, can't be the class: {problem}. "
            "Name the class's column with --label COLUMN"
        )
    return label


def _why_no_class(cells: list[str]) -> str | None:
    distinct = set(cells)
    if not cells:
        return "it is empty"
    is_count = len(distinct) > MOST_NUMBERED_CLASSES and all(map(is_number, distinct))
    if is_count or len(distinct) > max(FEW_CLASSES, len(cells) / 2):
        return f"it has {len(distinct)} different values in {len(cells)} rows"
    if _most(cells, sum(bool(DATE_OR_TIME.fullmatch(cell)) for cell in cells)):
        return "it holds dates or times"
    read = NUMBER_READERS[decimal_mark(cells) or "point"]
    fractions = [cell for cell in distinct if (read(cell) or 0) % 1]
    if len(fractions) > min(FEW_CLASSES / 2, len(cells) / 2):
        return f"it holds measurements, such as {min(fractions)}"
    return None


def _role_of(column: Column) -> Role:
    cells = column.sample
    if column.name.lower() == "id":
        return Role.ROW_ID
    if not cells:
        return Role.UNSEEN
    if _most(cells, sum(bool(DATE_OR_TIME.fullmatch(cell)) for cell in cells)):
        return Role.OTHER_TIME
    words = [cell for cell in cells if not is_number(cell)]
    is_numeric = _most(cells, len(cells) - len(words))
    if is_numeric and TIME_NAME.fullmatch(column.name) and _are_epochs(cells):
        return Role.OTHER_TIME
    distinct = set(cells)
    measurements = sum(map(is_number_with_sign, distinct))
    is_disguised = not is_numeric and measurements > max(len(distinct) / 2, FEW_CLASSES)
    if not is_disguised and _is_row_id(column, is_numeric):
        return Role.ROW_ID
    if is_disguised or (is_numeric and len(words) > max(1, STRAY_SHARE * len(cells))):
        raise SourceError(
            f"column {column.name!r} mixes numbers with text such as {words[0][:40]!r}. Leave "
            "only numbers in it, or name the column in --category or --ignore"
        )
    return Role.NUMBER if is_numeric else Role.CATEGORY


def _is_row_id(column: Column, is_numeric: bool) -> bool:
    cells = column.sample
    if len(set(cells)) < len(cells):
        return False
    are_whole = all(cell.isdecimal() and len(cell) < 20 for cell in cells)
    if ID_NAME.fullmatch(column.name) and (are_whole or not is_numeric):
        return True
    steps = [int(b) - int(a) for a, b in pairwise(cells)] if are_whole else [0]
    counts_up = min(steps, default=0) > 0 and _most(cells, steps.count(1))
    return len(cells) >= TELLING_ROWS and (counts_up or not is_numeric)


def _are_epochs(cells: list[str]) -> bool:
    return _most(cells, sum((NUMBER_READERS["point"](cell) or 0) >= LEAST_EPOCH for cell in cells))


def _decimal_of(column: Column, usual: str | None) -> str:
    mark = decimal_mark(column.sample) or usual
    unclear = [cell for cell in column.sample if "," in cell and is_number(cell)]
    if mark is None and unclear:
        raise SourceError(
            f"in column {column.name!r}, {unclear[0]} could have a decimal comma or a thousands "
            "comma; say which with --decimal comma or --decimal point"
        )
    return mark or "point"


def _most(cells: list[str], count: int) -> bool:
    return count > len(cells) / 2
