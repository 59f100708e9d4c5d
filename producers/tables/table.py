"""From a table's columns to blocks of events."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

import numpy as np
import pyarrow
from pyarrow import compute

from granulo.models.arrays import Ints
from granulo.pipeline.inputs.meanings import is_id_name
from granulo.producers.blocks import EVENT, Block, batched, rows_in_block
from granulo.producers.packed import Packed, maps, stacked
from granulo.producers.source import Damaged, Source, SourceError, TableOptions, TableReading
from granulo.producers.tables import values
from granulo.producers.tables.answers import AnswerColumn
from granulo.producers.tables.cells import is_missing
from granulo.producers.tables.columns import FEATURE_ROLES, Column, Role
from granulo.producers.tables.label_rows import LabelRows
from granulo.producers.tables.notes import describe, warn_of_doubts
from granulo.producers.tables.roles import assign_roles

log = logging.getLogger(__name__)

SAMPLE_ROWS = 1_000  # from which the columns are judged
TOTALS = "(?i)^(totals?|grand total|sum)$"
HEADING_ROLES = Role.ROW_ID, Role.TIME, Role.OTHER_TIME  # of a first column that may say "Total"
UNDECODED = re.compile("[\udc80-\udcff]")

Line = tuple[int, list[str]]  # its number, and its trimmed cells
Lines = Iterator[Line | Damaged]


class Chunk(NamedTuple):
    """Consecutive rows of a table: the whole ones as columns, and the others."""

    lines: Ints
    columns: list[pyarrow.Array]
    damaged: list[Damaged]


@dataclass
class Table:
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
    if not (text := "".join(cells)).isascii() and UNDECODED.search(text):
        return Damaged(number, "its encoding differs from the first lines'; save it as UTF-8")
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
    if options.label_columns:
        return _read_labels(
            name, table, LabelRows(columns, options.label_columns), chain(head, numbered)
        )
    assign_roles(columns, options, options.stored(name))
    events = _Events(columns, options)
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
    )


def _read_labels(
    name: str, table: Table, rows: LabelRows, numbered: Iterable[tuple[Chunk, Ints, int]]
) -> Source:
    blocks = (
        Block.joined([rows.block(chunk.lines, chunk.columns), Block.of_rows(chunk.damaged)])
        for chunk, _, _ in numbered
    )
    label = rows.parts["label"].position if "label" in rows.parts else None
    return Source(name, filter(None, blocks), f"{table.format}; {rows}", label_column=label)


def _numbered(chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, Ints, int]]:
    """Give each with the numbers of its whole rows, and how many rows there have been."""
    total = 0
    for chunk in chunks:
        damaged = np.array([line for line, _ in chunk.damaged], np.int64)
        numbers = np.arange(len(chunk.lines)) + damaged.searchsorted(chunk.lines) + total + 1
        if size := len(numbers) + len(damaged):
            total += size
            yield chunk, numbers, total


def _reading(columns: list[Column]) -> TableReading:
    time = next((column for column in columns if column.role == Role.TIME), None)
    return TableReading(
        time.name if time else None,
        (time and time.time_form) or "unknown",
        tuple(column.name for column in columns if column.role not in FEATURE_ROLES),
        {c.name: (c.decimal, c.unit) for c in columns if c.role == Role.NUMBER},
    )


def _columns(table: Table, by_column: list[list[str]]) -> list[Column]:
    has_header = any(table.names)
    plain = "unnamed {}" if has_header else "x{}"
    names = _told_apart([name or plain.format(i) for i, name in enumerate(table.names, start=1)])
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


class _Events:
    """Makes events of a table's rows, by the roles of its columns."""

    def __init__(self, columns: list[Column], options: TableOptions) -> None:
        self._columns, self._expects_labels = columns, options.expects_labels
        self.label = label = next((c for c in columns if c.role == Role.LABEL), None)
        warn_of_doubts(columns, label)
        self.features = [column for column in columns if column.role in FEATURE_ROLES]
        self.answers = {
            column.position: AnswerColumn(column, label, options.incumbent_class)
            for column in columns
            if column.role == Role.INCUMBENT
        }
        self._warned: set[str] = set()

    def block(self, chunk: Chunk, numbers: Ints) -> Block:
        cells = chunk.columns
        read = [values.as_feature(column, cells[column.position]) for column in self.features]
        features = maps([c.name for c in self.features], stacked([packed for packed, _ in read]))
        parts = {"label": Packed.missing(len(numbers))}
        ids = Packed.numerals(numbers)
        for column, own in zip(self._columns, cells, strict=True):
            if column.role == Role.TIME:
                parts["ts"] = values.as_times(own, column.time_form or "unknown")
            elif column.role == Role.INCUMBENT:
                parts["incumbent"] = self.answers[column.position].answers(own)
            elif column.role in (Role.LABEL, Role.STREAM):
                parts[column.role.name.lower()] = values.as_names(column, own)
            if column.is_id:
                given = values.as_ids(column, own)
                ids = ids.changed(rows := np.flatnonzero(given.is_given), given[rows])
        # With an id and no label, an event waits for one, and is not learned as unlabelled.
        parts["id"] = ids if self._expects_labels else ids.only(parts["label"].is_given)
        block = Block.of(chunk.lines, EVENT, features=features, **parts)

        problems = self._problems(chunk, [strays for _, strays in read])
        if damaged := [*chunk.damaged, *problems.values()]:
            whole = block[np.delete(np.arange(len(block)), list(problems))]
            block = Block.joined([whole, Block.of_rows(damaged)])
            return block[block.lines.argsort()]
        return block

    def _problems(self, chunk: Chunk, strays: list[Ints]) -> dict[int, Damaged]:
        """Find the rows that are no data, such as totals and repeated headers."""
        reasons: dict[int, str] = {}
        first = self._columns[0]
        is_heading = first.role in HEADING_ROLES or is_id_name(first.name)
        if is_heading and values.is_text(chunk.columns[0].type):
            is_total = compute.match_substring_regex(values.as_text(chunk.columns[0]), TOTALS)
            totals = np.flatnonzero(values.as_flags(is_total)).tolist()
            reasons = dict.fromkeys(totals, "it is a row of totals")
        counts = np.bincount(np.concatenate(strays))
        for column, rows in zip(self.features, strays, strict=True):
            if not len(rows):
                continue
            cells = values.as_cells(values.taken(chunk.columns[column.position], rows))
            wanted = f"number in {column.unit}" if column.unit else "finite number"
            for row, cell in zip(rows.tolist(), cells, strict=True):
                problem = f"column {column.name!r} holds {cell[:40]!r}, not a {wanted}"
                if counts[row] > 1 or cell == column.name or re.match(TOTALS, cell):
                    reasons.setdefault(row, problem)
                elif row not in reasons and column.name not in self._warned:
                    self._warned.add(column.name)
                    line = chunk.lines[row]
                    log.warning("Line %d: %s. Such cells are taken as missing.", line, problem)
        return {row: Damaged(int(chunk.lines[row]), reason) for row, reason in reasons.items()}
