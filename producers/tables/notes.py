"""What a user is told about how a table is read."""

import logging
import re

from granulo.pipeline.inputs.meanings import NEVER_NAMES, is_time_name
from granulo.producers.tables.columns import FEATURE_ROLES, Column, Role
from granulo.producers.tables.times import time_columns
from granulo.producers.tables.values import read_number

log = logging.getLogger(__name__)

LISTED_NAMES = 5
COUNTER_NAME = re.compile(r"(.*[ _.-])?index|row[ _]?(no|num|number)?|#", re.IGNORECASE)
SPREADSHEET_DAYS = 40_000, 51_000  # 2009 to 2039


def describe(columns: list[Column]) -> str:
    def names(*roles: Role) -> list[str]:
        return [column.name for column in columns if column.role in roles]

    features, categories = names(*FEATURE_ROLES), names(Role.CATEGORY)
    label = "".join(f"label {name}" for name in names(Role.LABEL)) or "no label"
    parts = [label, f"{len(features)} features ({_listed(features)})"]
    if categories:
        parts.append(f"{len(categories)} of them categories")
    if texts := names(Role.PROSE, Role.NESTED):
        parts.append(f"{len(texts)} of them text")
    if units := [f"{c.name} in {c.unit}" for c in columns if c.role == Role.NUMBER and c.unit]:
        parts.append(_listed(units))
    if times := time_columns(columns):
        parts.append(f"hour and weekday from {' and '.join(column.name for column in times)}")
    parts += [f"a stream for each {name}" for name in names(Role.STREAM)]
    ignored = [
        *(f"{name} (row id)" for name in names(Role.ROW_ID)),
        *(f"{name} (time)" for name in names(Role.OTHER_TIME)),
        *names(Role.IGNORED),
    ]
    return "; ".join([*parts, f"ignored {', '.join(ignored)}"] if ignored else parts)


def warn_of_doubts(columns: list[Column], label: Column | None) -> None:
    missing = set(label.cells) - set(label.counts) if label else set()
    if label and (markers := {cell for cell in missing if cell.lower() not in NEVER_NAMES}):
        log.warning(
            "Rows labelled %s are taken to have no label. If that is a class, add --category %d.",
            min(markers),
            label.position + 1,
        )
    for column in columns:
        if column.role in (Role.NUMBER, Role.ROW_ID) and column.numbers:
            _warn_of_numbers(column)
        elif column.role in FEATURE_ROLES and {"NA", ""} <= set(column.cells) - set(column.counts):
            log.warning(
                "Column %r has both NA and empty cells, which are taken as missing. If NA is a "
                "name, add --category %d.",
                column.name,
                column.position + 1,
            )


def _warn_of_numbers(column: Column) -> None:
    """A name is only a hint, so it is left to the user to act on it."""
    first, last = SPREADSHEET_DAYS
    is_named_time = is_time_name(column.name)
    if is_named_time or column.sample == sorted(column.sample):
        numbers = [v for cell in column.numbers if (v := read_number(column, cell)) is not None]
        if numbers and min(numbers) > first and (is_named_time or max(numbers) < last):
            log.warning(
                "Column %r holds numbers such as %s, which are not read as times. If they are, "
                "write them as in 2026-03-01T09:30:00.",
                column.name,
                column.sample[0][:40],
            )
    is_varied = 2 * len(column.counts) > len(column.sample)
    if column.role == Role.NUMBER and is_varied and COUNTER_NAME.fullmatch(column.name):
        log.warning(
            "Column %r is learned as a number. If it only names rows, leave it out with --ignore.",
            column.name,
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= LISTED_NAMES else [*names[:LISTED_NAMES], "…"])
