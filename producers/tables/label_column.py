"""Which column holds the class."""

import logging
from collections import Counter

from granulo.pipeline.inputs.meanings import is_missing
from granulo.producers.source import SourceError, TableOptions
from granulo.producers.tables.cells import NUMBER_READERS, decimal_mark
from granulo.producers.tables.columns import FEW_VALUES, Column, Role, find_column

log = logging.getLogger(__name__)

LABEL_NAMES = ("label", "class", "target")
MOST_UNNAMED_CLASSES = 50
FEW_NUMBERED_CLASSES = 10
LISTED_RIVALS = 3
MOST_FILLED, BEYOND_CHANCE = 0.98, 1e-6


def choose_label(
    columns: list[Column], options: TableOptions, named: Column | None
) -> Column | None:
    """`named` is the column of `fields.label`."""
    if options.no_label:
        for column in columns:
            if column.heading.lower() in LABEL_NAMES and not column.is_forced:
                column.role = Role.IGNORED
        return None
    label = find_column(columns, options.label) if options.label else named
    if not (label := label or _default_label(columns, is_needed=not options.has_label_file)):
        return None
    if label.role == Role.INCUMBENT:
        raise SourceError(f"column {label.name!r} can't be both the label and the incumbent")
    if label.sample and (problem := _why_no_class(label)):
        log.warning("The label, %r, doesn't look like a class: %s.", label.name, problem)
    return label


def _default_label(columns: list[Column], is_needed: bool) -> Column | None:
    taken: tuple[Role, ...] = Role.IGNORED, Role.INCUMBENT, Role.STREAM, Role.ROW_ID, Role.NESTED
    taken += Role.TIME, Role.TIME_OF_DAY
    candidates = [column for column in columns if column.role not in taken] or columns
    named = [column for column in candidates if column.heading.lower() in LABEL_NAMES]
    if len(named) > 1:
        names = " and ".join(repr(column.name) for column in named)
        raise SourceError(f"both {names} could be the label; choose with --label COLUMN")
    if named or not is_needed:
        return named[0] if named else None
    *others, last = candidates
    rivals = [
        c for c in reversed(others) if 1 < len(c.counts) <= FEW_VALUES and not _why_no_class(c)
    ]
    rivals.sort(key=lambda rival: not any(word in rival.name.lower() for word in LABEL_NAMES))
    if (
        problem := _why_an_afterthought(last, rivals)
        or _why_no_class(last)
        or _why_unlikely(last, rivals)
    ):
        names = " or ".join(repr(column.name) for column in rivals[:LISTED_RIVALS])
        raise SourceError(
            f"the last column, {last.name!r}, is unlikely to be the class: {problem}. "
            f"Name the class's column with --label COLUMN{names and f'; it may be {names}'}. "
            "If the table has none, add --no-label or --labels FILE"
        )
    return last


def _why_no_class(column: Column) -> str | None:
    distinct, rows = len(column.counts), len(column.sample)
    if not rows:
        return "it is empty"
    is_count = distinct > MOST_UNNAMED_CLASSES and len(column.numbers) == distinct
    if is_count or distinct > max(FEW_VALUES, rows / 2):
        return _variety(column)
    if column.has_dates:
        return "it holds dates or times"
    numerals = [amount.numeral for amount in column.numbers.values()]
    read = NUMBER_READERS[decimal_mark(numerals) or "point"]
    fractions = [numeral for numeral in numerals if (read(numeral) or 0) % 1]
    if len(fractions) > min(FEW_NUMBERED_CLASSES, rows / 2):
        return f"it holds measurements, such as {min(fractions)}"
    return None


def _why_an_afterthought(column: Column, rivals: list[Column]) -> str | None:
    """A reason for leaving is filled in only for those who have left."""
    rows = [row for row, cell in enumerate(column.cells) if not is_missing(cell)]
    if not rows or len(rows) > MOST_FILLED * len(column.cells):
        return None
    for rival in rivals:
        ((cell, count),) = Counter(rival.cells[row] for row in rows).most_common(1)
        is_chance = (rival.counts[cell] / len(rival.cells)) ** count > BEYOND_CHANCE
        if cell in rival.counts and count >= MOST_FILLED * len(rows) and not is_chance:
            return f"it is filled in only where {rival.name!r} is {cell[:40]!r}"
    return None


def _why_unlikely(column: Column, rivals: list[Column]) -> str | None:
    """Many classes are believed only where no other column looks more like a class."""
    most = FEW_VALUES if rivals else MOST_UNNAMED_CLASSES
    if column.is_numeric and not all(rival.is_numeric for rival in rivals):
        most = FEW_NUMBERED_CLASSES
    return _variety(column) if len(column.counts) > most else None


def _variety(column: Column) -> str:
    return f"it has {len(column.counts)} different values in {len(column.sample)} rows"
