"""The part that each column plays.

Only what a stream can't decide is decided here. A column that may be an id goes to it as it is.
"""

import logging
import re
from functools import partial
from itertools import pairwise

from granulo.pipeline.inputs.meanings import is_prose, is_raw_time
from granulo.pipeline.inputs.time_columns import time_parts
from granulo.producers.source import SourceError, StoredColumns, TableOptions
from granulo.producers.tables.cells import decimal_mark
from granulo.producers.tables.columns import (
    FEATURE_ROLES,
    FEW_VALUES,
    STRAY_SHARE,
    Column,
    Role,
    find_column,
)
from granulo.producers.tables.label_column import choose_label
from granulo.producers.tables.named import leave_out_others, named_columns
from granulo.producers.tables.times import check_time, choose_time, named_time, with_time_of_day

log = logging.getLogger(__name__)

WHOLE = re.compile(r"(\d{1,19})(\.0+)?")
PADDED = re.compile(r"0\d")
CODE = re.compile(r"(?=.*\d).*([^\W\d_]|\d[-/]\d)")  # a digit, and a letter or a joint
WORDS = re.compile(r"[^\W\d_]{2}\S{,50} ")
TELLING_ROWS = 20  # it takes this many to tell an id from chance
TELLING_STEPS = 3  # or this many, of exactly one each, in the first column
TELLING_CODES = 10
MOST_MARKERS = 3  # words that stand for no number, in one column
PROSE_SHARE = 0.2  # of the distinct cells, since many messages are a word or two
POINT_CURRENCIES = ("$", "£")
UNDECIDED = None, Role.TEXT
NAMED_ROLES = {"id": Role.ROW_ID, "incumbent": Role.INCUMBENT}


def assign_roles(columns: list[Column], options: TableOptions, stored: StoredColumns) -> None:
    """Give a role to each column that has none, or stop where a guess could be wrong."""
    named = _apply_options(columns, options, stored)
    if label := choose_label(columns, options, named.get("label")):
        label.role = Role.LABEL
    for column in columns:
        is_free = "id" not in named and column.role not in (Role.IGNORED, Role.LABEL)
        column.is_id = column is named.get("id") or (is_free and column.identifies_rows)
    listed = options.fields.features if options.fields else []
    unlisted = [c for c in columns if c.role in UNDECIDED and c.name not in listed]
    if not (times := [column for column in columns if column.role == Role.TIME]):
        _give_time(choose_time(unlisted))
    elif not any(column.role == Role.TIME_OF_DAY for column in columns):
        _give_time(with_time_of_day(times[0], unlisted))
    if options.fields:
        free = [column for column in columns if column.role in (*UNDECIDED, *FEATURE_ROLES)]
        leave_out_others(columns, free, options.fields)
    for column in columns:
        if column.role in UNDECIDED:
            column.role = _role_of(column)
            if column.name in listed and column.role not in FEATURE_ROLES:
                column.role = Role.NUMBER if column.is_numeric else Role.CATEGORY
    if not any(column.role in FEATURE_ROLES for column in columns):
        raise SourceError(
            "no column is left to be a feature. To keep one that looks like a row id or a time, "
            "name it in --category, or add --set features.NAME=number"
        )
    numeric = [column for column in columns if column.role in (Role.NUMBER, Role.UNSEEN)]
    marks = [decimal_mark(a.numeral for a in column.numbers.values()) for column in numeric]
    point, comma = marks.count("point"), marks.count("comma")
    usual = None if point == comma else "point" if point > comma else "comma"
    for column, mark in zip(numeric, marks, strict=True):
        _check_one_unit(column)
        column.decimal = options.decimal or mark or usual or _only_decimal(column)


def _apply_options(
    columns: list[Column], options: TableOptions, stored: StoredColumns
) -> dict[str, Column]:
    """Follow the flags, the settings and the model. Returns the columns that `fields` names."""
    categories = [find_column(columns, reference).name for reference in options.category]
    types = {**options.feature_types, **dict.fromkeys(categories, "category")}
    names_time = options.time or (options.fields and "ts" in options.fields.model_fields_set)
    for column in columns:
        column.is_forced, wanted = column.name in categories, types.get(column.name)
        if column.role == Role.NESTED:
            continue
        if (wanted or stored.types.get(column.name)) == "number":
            column.role = Role.NUMBER
        elif wanted or column.role in (Role.TEXT, Role.CATEGORY):
            column.keep_as_text(Role.CATEGORY if wanted or not column.role else column.role)
        if column.role in (None, Role.TEXT) and column.name in stored.types:
            column.role = Role.CATEGORY
    by_name = {column.name: column for column in columns}
    parts = time_parts(stored.time, by_name) if stored.time and not names_time else []
    if all(part in by_name and part not in (*types, *options.ignore) for part in parts):
        _give_time([by_name[part] for part in parts])
    named = named_columns(columns, options)
    for part in named.keys() & NAMED_ROLES.keys():
        named[part].role = NAMED_ROLES[part]
    if "stream" in named:
        named["stream"].keep_as_text(Role.STREAM)
    if "ts" in named:
        check_time(named["ts"])
        _give_time([named["ts"]])
    for reference in options.ignore:
        find_column(columns, reference).role = Role.IGNORED
    if options.incumbent:
        find_column(columns, options.incumbent).role = Role.INCUMBENT
    if options.time:
        _give_time(named_time(columns, options.time))
    return named


def _give_time(parts: list[Column]) -> None:
    for column, role in zip(parts, (Role.TIME, Role.TIME_OF_DAY), strict=False):
        column.role = role


def _role_of_text(column: Column) -> Role:
    role = _role_of_names(column)
    is_whole = all(map(WHOLE.fullmatch, column.numbers))
    is_coded = is_whole and (role == Role.ROW_ID or any(map(PADDED.match, column.numbers)))
    if column.is_numeric and not is_coded:
        example = next(iter(column.numbers))
        _warn_of_names(column, f"is stored as text, so values such as {example!r} are names")
    return role


def _role_of_names(column: Column) -> Role:
    never_repeats = TELLING_ROWS <= len(column.sample) == len(column.counts)
    if _has_prose(column) or (never_repeats and column.is_mostly(WORDS.search)):
        return Role.PROSE
    return Role.ROW_ID if never_repeats else Role.CATEGORY


def _has_prose(column: Column) -> bool:
    """A few phrases that keep coming are categories."""
    distinct = len(column.counts)
    is_varied = distinct > FEW_VALUES and 2 * distinct > len(column.sample)
    return is_varied and sum(map(is_prose, column.counts)) > PROSE_SHARE * distinct


def _role_of(column: Column) -> Role:
    if not column.role and not column.filled:
        return Role.UNSEEN
    if column.is_mostly(partial(is_raw_time, column.name)):  # a stream would leave it out
        return Role.OTHER_TIME
    if column.sample and column.may_be_ids:
        is_own = column.identifies_rows or _counts_up(column)
        return Role.ROW_ID if is_own else Role.CATEGORY
    return _role_of_text(column) if column.role else _role_of_untyped(column)


def _role_of_untyped(column: Column) -> Role:
    numbers, filled = column.numbers, column.filled
    words = [cell for cell in filled if cell not in numbers]
    is_numeric = 2 * len(words) < len(filled)
    if not is_numeric and len(numbers) <= max(len(column.counts) / 2, FEW_VALUES):
        return _role_of_names(column)
    # A word that keeps coming among many different numbers, such as "unknown", stands for none.
    are_markers = len(set(words)) <= MOST_MARKERS and not re.search(r"\d", "".join(set(words)))
    is_mixed = len(words) > max(1, STRAY_SHARE * len(filled))
    is_mixed &= not (are_markers and len(numbers) > FEW_VALUES)
    codes = list(filter(CODE.match, words))
    are_codes = 2 * len(codes) > len(words) and (is_mixed or len(set(codes)) >= TELLING_CODES)
    if are_codes and all(map(WHOLE.fullmatch, numbers)):
        _warn_of_names(column, f"has codes such as {codes[0][:40]!r}, so its numbers are names too")
        return _role_of_names(column)
    if is_mixed:
        raise SourceError(
            f"column {column.name!r} mixes numbers with text such as {words[0][:40]!r}. Name it in "
            f"--category or --ignore, or take the text as missing with "
            f"--set features.{column.name}=number"
        )
    return Role.ROW_ID if _counts_up(column) else Role.NUMBER


def _warn_of_names(column: Column, why: str) -> None:
    advice = f"If they are measurements, add --set features.{column.name}=number."
    log.warning("Column %r %s. %s", column.name, why, advice)


def _counts_up(column: Column) -> bool:
    if not column.is_numeric or not all(map(WHOLE.fullmatch, column.numbers)):
        return False
    values = [int(cell.partition(".")[0]) for cell in column.sample if cell in column.numbers]
    steps = [after - before for before, after in pairwise(values)]
    if len(values) < TELLING_ROWS:
        return column.position == 0 and len(steps) >= TELLING_STEPS and set(steps) == {1}
    return min(steps) > 0


def _check_one_unit(column: Column) -> None:
    examples = {amount.unit: cell for cell, amount in column.numbers.items() if amount.unit}
    if len(examples) > 1:
        one, other, *_ = examples.values()
        raise SourceError(
            f"column {column.name!r} mixes units, as in {one!r} and {other!r}. Convert them to "
            "one, or name the column in --category or --ignore"
        )


def _only_decimal(column: Column) -> str:
    """Choose the mark where no number in the table shows which it is, or stop."""
    is_price = column.unit == "€"  # which is as often written 1.200 as 1,200
    unclear = [cell for cell in column.numbers if "," in cell or (is_price and "." in cell)]
    if unclear and column.unit not in POINT_CURRENCIES:
        mark = "comma" if "," in unclear[0] else "point"
        raise SourceError(
            f"in column {column.name!r}, {unclear[0]} could have a decimal {mark} or a thousands "
            f"{mark}; say which is the decimal mark with --decimal comma or --decimal point"
        )
    return "point"
