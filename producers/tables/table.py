"""A table in any format, and the source that is made of it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice

import numpy as np
import pyarrow

from granulo.models.arrays import Ints
from granulo.pipeline.inputs.meanings import DATE_ORDERS
from granulo.producers.blocks import Block, batched, rows_in_block
from granulo.producers.source import Damaged, Source, SourceError, TableOptions, TableReading
from granulo.producers.tables import values
from granulo.producers.tables.cells import is_missing
from granulo.producers.tables.columns import FEATURE_ROLES, Column, Role
from granulo.producers.tables.events import Chunk, EventRows
from granulo.producers.tables.label_rows import LabelRows
from granulo.producers.tables.notes import describe
from granulo.producers.tables.roles import assign_roles
from granulo.producers.tables.times import is_unsettled, settle_order, time_columns

log = logging.getLogger(__name__)

SAMPLE_ROWS = 1_000  # from which the columns are judged
AHEAD_CELLS = 2**23  # that may be held until a date shows which part is the day

Line = tuple[int, list[str]]  # its number, and its trimmed cells
Lines = Iterator[Line | Damaged]
Numbered = tuple[Chunk, Ints, int]  # with its whole rows' numbers, and the count of rows so far


@dataclass
class Table:
    """It holds a table as its format's reader found it, before any column has been judged."""

    names: list[str]  # empty for a column that has none
    chunks: Iterator[Chunk]
    format: str  # in words
    declared: dict[int, Role] = field(default_factory=dict)  # where the format has types
    length: int | None = None
    is_missing: Callable[[str], bool] = is_missing


def chunks_of(lines: Iterable[Line | Damaged], width: int) -> Iterator[Chunk]:
    """Gather the rows of a format that is read a row at a time."""
    for batch in batched((_checked(line, width) for line in lines), rows_in_block(width)):
        whole = [line for line in batch if not isinstance(line, Damaged)]
        columns = list(zip(*(cells for _, cells in whole), strict=False))[:width] or [()] * width
        yield Chunk(
            np.array([number for number, _ in whole], np.int64),
            [pyarrow.array(column, pyarrow.string()) for column in columns],
            [line for line in batch if isinstance(line, Damaged)],
        )


def _checked(line: Line | Damaged, width: int) -> Line | Damaged:
    if isinstance(line, Damaged):
        return line
    number, cells = line
    if len(cells) < width or any(cells[width:]):
        return Damaged(number, f"it has {len(cells)} cells, not {width}")
    return line


def read_table(name: str, table: Table, options: TableOptions) -> Source:
    numbered, head = _numbered(table.chunks), []
    sample: list[list[str]] = [[] for _ in table.names]
    for chunk, numbers, total in numbered:
        head.append((chunk, numbers, total))
        for cells, column in zip(sample, chunk.columns, strict=True):
            cells += values.as_cells(column[: np.count_nonzero(numbers <= SAMPLE_ROWS)])
        if total >= SAMPLE_ROWS:
            break
    if not any(sample):
        raise SourceError("it has no rows of data")
    columns = _columns(table, sample)
    _settle_dates(columns, options, head, numbered)
    if options.label_columns:
        return _read_labels(
            name, table, LabelRows(columns, options.label_columns), chain(head, numbered)
        )
    assign_roles(columns, options, options.stored(name))
    events = EventRows(columns, options, [chunk for chunk, _, _ in head])
    return Source(
        name,
        (events.block(chunk, numbers) for chunk, numbers, _ in chain(head, numbered)),
        "; ".join([table.format, describe(columns), *map(str, events.answers.values())]),
        table.length,
        tuple(column.name for column in events.features),
        table=_reading(columns),
        categories=tuple(column.name for column in events.features if column.is_forced),
        label_column=events.label.position if events.label else None,
        id_column=next((column.name for column in columns if column.is_id), None),
        is_newest_first=events.is_newest_first,
    )


def _settle_dates(
    columns: list[Column], options: TableOptions, head: list[Numbered], rest: Iterator[Numbered]
) -> None:
    """Read on, into `head`, while the dates so far could be read in two ways."""
    unsettled = [
        c
        for c in columns
        if c.role != Role.IGNORED and c.name not in options.ignore and is_unsettled(c)
    ]
    if form := next((f for f in DATE_ORDERS if f == f"{options.date_order}_first"), None):
        for column in unsettled:
            column.time_form = form
    position = 0
    while unsettled := list(filter(is_unsettled, unsettled)):
        if head[-1][2] * len(columns) < AHEAD_CELLS:
            head += islice(rest, position == len(head))
        if position == len(head):
            return
        for column in unsettled:
            settle_order(column, head[position][0].columns[column.position])
        position += 1


def _read_labels(name: str, table: Table, rows: LabelRows, numbered: Iterable[Numbered]) -> Source:
    blocks = (
        Block.joined([rows.block(chunk.lines, chunk.columns), Block.of_rows(chunk.damaged)])
        for chunk, _, _ in numbered
    )
    label = rows.parts["label"].position if "label" in rows.parts else None
    return Source(name, filter(None, blocks), f"{table.format}; {rows}", label_column=label)


def _numbered(chunks: Iterator[Chunk]) -> Iterator[Numbered]:
    total = 0
    for chunk in chunks:
        damaged = np.array([line for line, _ in chunk.damaged], np.int64)
        numbers = np.arange(len(chunk.lines)) + damaged.searchsorted(chunk.lines) + total + 1
        if size := len(numbers) + len(damaged):
            total += size
            yield chunk, numbers, total


def _reading(columns: list[Column]) -> TableReading:
    times = time_columns(columns)
    return TableReading(
        "+".join(column.name for column in times) or None,
        (times[0].time_form if times else None) or "unknown",
        tuple(column.name for column in columns if column.role not in FEATURE_ROLES),
        {c.name: (c.decimal, c.unit) for c in columns if c.role == Role.NUMBER},
    )


def _columns(table: Table, by_column: list[list[str]]) -> list[Column]:
    has_header = any(table.names)
    plain = "unnamed {}" if has_header else "x{}"
    names = _unique_names([name or plain.format(i) for i, name in enumerate(table.names, start=1)])
    last_used = max((i for i, cells in enumerate(by_column) if any(cells)), default=-1)
    columns = []
    for position, (heading, cells) in enumerate(zip(table.names, by_column, strict=True)):
        # Without a header, an empty column is a feature, unless separators only end the lines.
        is_empty = not heading and all(map(table.is_missing, cells))
        is_padding = is_empty and (has_header or position > last_used)
        role = Role.IGNORED if is_padding else table.declared.get(position)
        columns.append(Column(position, names[position], heading, cells, role, table.is_missing))
    return columns


def _unique_names(headings: list[str]) -> list[str]:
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
