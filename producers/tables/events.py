"""From a table's rows to blocks of events, by the roles of its columns."""

import logging
import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pyarrow
from pyarrow import compute

from granulo.models.arrays import Floats, Ints
from granulo.pipeline.inputs.meanings import is_id_name, trend_of
from granulo.pipeline.inputs.meanings import is_missing as is_marker
from granulo.pipeline.inputs.time_columns import are_clocks
from granulo.producers.blocks import EVENT, Block
from granulo.producers.packed import Packed, maps, stacked
from granulo.producers.source import Damaged, TableOptions
from granulo.producers.tables import values
from granulo.producers.tables.answers import AnswerColumn
from granulo.producers.tables.columns import FEATURE_ROLES, Column, Role
from granulo.producers.tables.leaks import LeakCheck
from granulo.producers.tables.notes import warn_of_doubts
from granulo.producers.tables.times import seconds_in, time_columns

log = logging.getLogger(__name__)

TOTALS = "(?i)^(totals?|grand total|sum)$"
RULE, MOST_RULES = "^[-=+:]+$", 3


class Chunk(NamedTuple):
    """It holds consecutive rows of a table: the whole ones as columns, and the others."""

    lines: Ints
    columns: list[pyarrow.Array]
    damaged: list[Damaged]


def _matching(cells: pyarrow.Array, pattern: str) -> Ints:
    if not values.is_text(cells.type):
        return values.NO_ROWS
    matches = compute.match_substring_regex(values.as_text(cells), pattern)
    return np.flatnonzero(values.as_flags(matches))


class EventRows:
    """It makes events of a table's rows, by the roles of its columns."""

    def __init__(self, columns: list[Column], options: TableOptions, head: list[Chunk]) -> None:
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
        self._times, self._unchecked = time_columns(columns), -len(head)
        self._leaks = LeakCheck(columns, label) if label else None
        if self._leaks:
            for chunk in head:
                self._leaks.add(chunk.columns)
            self._leaks.judge()
        times = (
            np.concatenate([self._seconds(chunk) for chunk in head]) if self._times else np.empty(0)
        )
        times = times[~np.isnan(times)].tolist()
        self.is_newest_first = trend_of(times) < 0 and not are_clocks(times)

    def block(self, chunk: Chunk, numbers: Ints) -> Block:
        cells, self._unchecked = chunk.columns, self._unchecked + 1
        if self._leaks and self._unchecked > 0 and self._leaks.add(cells):
            self._leaks.judge()
        read = [values.as_feature(column, cells[column.position]) for column in self.features]
        features = maps([c.name for c in self.features], stacked([packed for packed, _ in read]))
        parts = {"label": Packed.missing(len(numbers))}
        ids = Packed.numerals(numbers)
        for column, own in zip(self._columns, cells, strict=True):
            if column.role == Role.TIME:
                parts["ts"] = Packed.numbers(seconds := self._seconds(chunk))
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

        problems = self._rows_of_no_data(chunk)
        for column, (_, strays) in zip(self.features, read, strict=True):
            wanted = f"number in {column.unit}" if len(strays) and column.unit else "finite number"
            self._warn_of_strays(chunk, column, strays, problems, wanted)
        for column in self._times[:1]:
            self._warn_of_strays(chunk, column, np.flatnonzero(np.isnan(seconds)), problems, "time")
        if damaged := [*chunk.damaged, *problems.values()]:
            whole = block[np.delete(np.arange(len(block)), list(problems))]
            block = Block.joined([whole, Block.of_rows(damaged)])
            return block[block.lines.argsort()]
        return block

    def _seconds(self, chunk: Chunk) -> Floats:
        cells = [chunk.columns[column.position] for column in self._times]
        return seconds_in(cells, self._times[0].time_form or "unknown")

    def _rows_of_no_data(self, chunk: Chunk) -> dict[int, Damaged]:
        """Find totals, rules and repeated headers."""
        first, found = self._columns[0], {}
        last = next((column for column in reversed(self._columns) if column.heading), first)
        has_names = first.role in (Role.CATEGORY, Role.PROSE, Role.LABEL, Role.STREAM)
        may_total = is_id_name(first.name) or not has_names
        heading = "".join(f"\\x{{{ord(letter):x}}}" for letter in last.heading)
        starts = _matching(chunk.columns[0], f"{RULE}|{TOTALS}" if may_total else RULE)
        ends = _matching(chunk.columns[last.position], f"^{heading}$") if heading else starts
        if not len(rows := np.union1d(starts, ends)):
            return {}
        cells = (values.as_cells(values.taken(own, rows)) for own in chunk.columns)
        headings = [column.heading for column in self._columns]
        for row, *own in zip(rows.tolist(), *cells, strict=True):
            if heading and [own[0].lstrip("\ufeff"), *own[1:]] == headings:
                found[row] = "it repeats the header"
            elif all(re.match(RULE, cell) for cell in own) and not self._is_class(own):
                found[row] = "it is a rule of dashes"
            elif re.match(TOTALS, own[0]) and may_total:
                found[row] = "it is a row of totals"
        return {row: Damaged(int(chunk.lines[row]), reason) for row, reason in found.items()}

    def _is_class(self, row: list[str]) -> bool:
        """Some tables call their classes + and -."""
        return self.label is not None and self.label.counts[row[self.label.position]] > MOST_RULES

    def _warn_of_strays(
        self, chunk: Chunk, column: Column, rows: Ints, dropped: Container[int], wanted: str
    ) -> None:
        """Name the first cell of each column that can't be read."""
        if not len(rows) or column.name in self._warned:
            return
        cells = values.as_cells(values.taken(chunk.columns[column.position], rows))
        for row, cell in zip(rows.tolist(), cells, strict=True):
            if row not in dropped and not is_marker(cell):
                self._warned.add(column.name)
                log.warning(
                    "Line %d: column %r holds %r, not a %s. Such cells are taken as missing.",
                    *(chunk.lines[row], column.name, cell[:40], wanted),
                )
                return
