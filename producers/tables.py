"""From a table of text cells to events."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice

from granulo.pipeline.inputs.events import UNREADABLE, Event, Unreadable
from granulo.producers.answers import AnswerColumn
from granulo.producers.cells import is_missing
from granulo.producers.columns import FEATURE_ROLES, Column, Role
from granulo.producers.features import values_reader
from granulo.producers.notes import describe, warn_of_doubts
from granulo.producers.roles import assign_roles
from granulo.producers.source import Damaged, Row, Rows, Source, SourceError, TableOptions

log = logging.getLogger(__name__)

SAMPLE_ROWS = 1_000  # from which the columns are judged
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
    warn_of_doubts(columns, label)
    answers = [
        AnswerColumn(c, label, options.incumbent_class) for c in columns if c.role == Role.INCUMBENT
    ]

    features = tuple(column.name for column in columns if column.role in FEATURE_ROLES)
    rows = _events(chain(head, table.lines), columns, answers, options.expects_labels)
    reading = "; ".join([table.format, describe(columns), *map(str, answers)])
    return Source(name, rows, reading, table.length, features)


def _columns(table: Table, sample: list[list[str]]) -> list[Column]:
    has_header = any(table.names)
    plain = "unnamed {}" if has_header else "x{}"
    names = _told_apart([name or plain.format(i) for i, name in enumerate(table.names, start=1)])
    by_column = list(map(list, zip(*sample, strict=True)))
    last_used = max((i for i, cells in enumerate(by_column) if any(cells)), default=-1)
    columns = []
    for position, (heading, cells) in enumerate(zip(table.names, by_column, strict=True)):
        # Without a header, an empty column is a feature, unless separators only end the lines.
        is_empty = not heading and all(map(table.is_missing, cells))
        is_padding = is_empty and (has_header or position > last_used)
        role = Role.IGNORED if is_padding else table.declared.get(position)
        columns.append(Column(position, names[position], heading, cells, role, table.is_missing))
    return columns


def _told_apart(headings: list[str]) -> list[str]:
    """A repeated name gets a number: sensor, sensor_2."""
    taken, numbers, names = set(headings), dict[str, Iterator[int]](), []
    for position, heading in enumerate(headings, start=1):
        name = heading
        if heading in numbers:
            while name in taken:
                name = f"{heading}_{next(numbers[heading])}"
            log.warning("Column %d is also named %r, so it is called %r.", position, heading, name)
        numbers.setdefault(heading, count(2))
        taken.add(name)
        names.append(name)
    return names


def _events(
    lines: Lines, columns: list[Column], answers: list[AnswerColumn], expects_labels: bool
) -> Rows:
    features = [c for c in columns if c.role in FEATURE_ROLES]
    names, read_values, warned = tuple(c.name for c in features), values_reader(features), set()
    label = next(c for c in columns if c.role == Role.LABEL)
    ids = [c.position for c in columns if _identifies_events(c)]
    times = [(c.position, c.read_time) for c in columns if c.role == Role.TIME and c.read_time]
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
            wanted = f"number in {strays[0].unit}" if strays[0].unit else "finite number"
            problem = f"column {name!r} holds {cell[:40]!r}, not a {wanted}"
            if len(strays) > 1 or cell == name or cell.lower() in TOTALS:  # it is not data
                yield Damaged(line_number, problem)
                continue
            if name not in warned:
                warned.add(name)
                log.warning("Line %d: %s. Such cells are taken as missing.", line_number, problem)
        if not label.is_missing(cells[label.position]):
            event.label = cells[label.position]
        # With an id and no label, an event waits for one, and is not learned as unlabelled.
        if event.label is not None or expects_labels:
            event.id = (ids and cells[ids[0]]) or str(number)
        for position, read_time in times:
            event.ts = read_time(cells[position])
        if answers:
            event.incumbent = answers[0].answer(cells)
        yield Row(line_number, event)


def _identifies_events(column: Column) -> bool:
    is_id = column.name.lower() == "id" and column.role not in (Role.IGNORED, Role.LABEL)
    return is_id and len(column.counts) == len(column.sample)
