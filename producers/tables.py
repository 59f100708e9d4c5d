"""From a table of text cells to events."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from granulo.pipeline.decoding.events import UNREADABLE, Event, Unreadable
from granulo.pipeline.decoding.text import NEVER_NAMES
from granulo.pipeline.decoding.times import parse_time
from granulo.producers.answers import AnswerColumn
from granulo.producers.cells import is_missing
from granulo.producers.columns import FEATURE_ROLES, Column, Role, assign_roles
from granulo.producers.features import values_reader
from granulo.producers.source import Damaged, Row, Rows, Source, SourceError, TableOptions

log = logging.getLogger(__name__)

SAMPLE_ROWS = 1_000  # from which the columns are judged
LISTED_NAMES = 5
TOTALS = frozenset({"total", "totals", "grand total", "sum"})

Line = tuple[int, list[str]]  # its number, and its trimmed cells
Lines = Iterator[Line | Damaged]


@dataclass
class Table:
    names: list[str]  # empty for a column that has none
    lines: Lines
    format: str  # in words
    declared: dict[int, Role] = field(default_factory=dict)  # where the format has types
    length: int | None = None
    is_missing: Callable[[str], bool] = is_missing


def read_table(name: str, table: Table, options: TableOptions) -> Source:
    head = list(islice(table.lines, SAMPLE_ROWS))
    width = len(table.names)
    whole = [line[1] for line in head if not isinstance(line, Damaged) and len(line[1]) == width]
    if not whole:
        raise SourceError("it has no rows of data")
    columns = _columns(table, whole)
    assign_roles(columns, options)
    label = next(column for column in columns if column.role == Role.LABEL)
    _note_unlabelled(whole, label)
    answers = [
        AnswerColumn(c, label, options.incumbent_class) for c in columns if c.role == Role.INCUMBENT
    ]

    features = tuple(column.name for column in columns if column.role in FEATURE_ROLES)
    rows = _events(chain(head, table.lines), columns, answers)
    reading = "; ".join([table.format, _describe(columns), *map(str, answers)])
    return Source(name, rows, reading, table.length, features)


def _columns(table: Table, sample: list[list[str]]) -> list[Column]:
    has_header, columns = any(table.names), []
    for position, heading in enumerate(table.names):
        name = heading or f"{'unnamed ' if has_header else 'x'}{position + 1}"
        cells = [row[position] for row in sample if not table.is_missing(row[position])]
        # Without a header, an empty column is a feature, unless separators only end the lines.
        is_trailing = not any(any(row[position:]) for row in sample)
        is_padding = not (heading or cells) and (has_header or is_trailing)
        role = Role.IGNORED if is_padding else table.declared.get(position)
        columns.append(Column(position, name, cells, role, is_missing=table.is_missing))
    for name, count in Counter(column.name for column in columns).most_common(1):
        if count > 1:
            raise SourceError(f"{count} columns are named {name!r}; give each its own name")
    return columns


def _events(lines: Lines, columns: list[Column], answers: list[AnswerColumn]) -> Rows:
    features = [c for c in columns if c.role in FEATURE_ROLES]
    names, read_values, warned = tuple(c.name for c in features), values_reader(features), set()
    label = next(c for c in columns if c.role == Role.LABEL)
    ids = [c.position for c in columns if _identifies_events(c)]
    times = [c.position for c in columns if c.role == Role.TIME]
    width = len(columns)
    starts_with_heading = columns[0].role in (Role.ROW_ID, Role.TIME, Role.OTHER_TIME)
    for number, line in enumerate(lines, start=1):
        if isinstance(line, Damaged):
            yield line
            continue
        line_number, cells = line
        if len(cells) < width or any(cells[width:]):
            yield Damaged(line_number, f"it has {len(cells)} cells, not {width}")
            continue
        if starts_with_heading and cells[0].lower() in TOTALS:
            yield Damaged(line_number, "it is a row of totals")
            continue
        event = Event(names, read_values(cells))
        if Unreadable in map(type, event.values):
            strays = [c for c, v in zip(features, event.values, strict=True) if v is UNREADABLE]
            name, cell = strays[0].name, cells[strays[0].position]
            problem = f"column {name!r} holds {cell[:40]!r}, not a finite number"
            if len(strays) > 1 or cell == name or cell.lower() in TOTALS:  # it is not data
                yield Damaged(line_number, problem)
                continue
            if name not in warned:
                warned.add(name)
                log.warning("Line %d: %s. Such cells are taken as missing.", line_number, problem)
        if not label.is_missing(cells[label.position]):
            event.id, event.label = str(number), cells[label.position]
        if ids and cells[ids[0]]:
            event.id = cells[ids[0]]
        if times:
            event.ts = parse_time(cells[times[0]])
        if answers:
            event.incumbent = answers[0].answer(cells)
        yield Row(line_number, event)


def _identifies_events(column: Column) -> bool:
    is_unique = len(set(column.sample)) == len(column.sample)
    return column.role == Role.ROW_ID and column.name.lower() == "id" and is_unique


def _note_unlabelled(rows: list[list[str]], label: Column) -> None:
    markers = {cell for row in rows if label.is_missing(cell := row[label.position])} - NEVER_NAMES
    if markers:
        log.warning(
            "Rows labelled %s are taken to have no label. If that is a class, add --category %d.",
            min(markers),
            label.position + 1,
        )


def _describe(columns: list[Column]) -> str:
    def names(*roles: Role) -> list[str]:
        return [column.name for column in columns if column.role in roles]

    features, categories = names(*FEATURE_ROLES), names(Role.CATEGORY)
    parts = [f"label {names(Role.LABEL)[0]}", f"{len(features)} features ({_listed(features)})"]
    if categories:
        parts.append(f"{len(categories)} of them categories")
    parts += [f"hour and weekday from {name}" for name in names(Role.TIME)]
    ignored = [
        *(f"{name} (row id)" for name in names(Role.ROW_ID)),
        *(f"{name} (time)" for name in names(Role.OTHER_TIME)),
        *names(Role.IGNORED),
    ]
    return "; ".join([*parts, f"ignored {', '.join(ignored)}"] if ignored else parts)


def _listed(names: list[str]) -> str:
    return ", ".join(names if len(names) <= LISTED_NAMES else [*names[:LISTED_NAMES], "…"])
