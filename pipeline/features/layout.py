"""Where the values of events that name the same features go in a row."""

import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from math import nan
from operator import itemgetter
from typing import Any

from granulo.pipeline.features.categories import code_of
from granulo.pipeline.features.rows import NARROW, Row, dense_row, is_sparse, sparse_row
from granulo.pipeline.features.schema import Schema
from granulo.pipeline.inputs.events import Interval


class Layout:
    """It holds until the schema changes."""

    def __init__(self, names: tuple[str, ...], schema: Schema, budget: int) -> None:
        self.names = names
        # The values that are not simply numbers, with the categories that need no closer look,
        # whether a number may name one, and whether the others go without a column.
        self.lookups: list[tuple[int, Mapping[Any, tuple[int, tuple[int, int]]], bool, bool]] = []
        self._width = len(schema.index)
        cells = {key: cell for cell, key in enumerate(schema.index)}
        sources: dict[int, int] = {}  # by cell, its value's position in the event
        for position, name in enumerate(names):
            vote = schema.votes.get(name)
            cell = cells.get((name, vote.type)) if vote else None
            if cell is not None:
                sources[cell] = position
            if vote is None or cell is None or not vote.is_settled:
                self.lookups.append((position, {}, False, False))
            elif vote.type == "category":
                index = schema.index[name, "category"]
                row, slots = int(schema.vocabulary.row[index]), schema.columns[index].categories
                columns = {c: (code_of(c), (row, slot)) for slot, c in enumerate(slots)}
                is_full = name in schema.with_statistics and len(columns) >= budget
                self.lookups.append((position, columns, vote.is_fixed, is_full))
        self.has_only_numbers = not self.lookups and len(names) == self._width  # in events so far
        self.has_gaps = self._has_intervals = False
        self._cells: Sequence[int] = range(self._width)
        if is_sparse(len(names), self._width):
            self._cells = sorted(sources)
        order = list(map(sources.get, self._cells, repeat(len(names))))
        self.in_row_order: Callable[[Sequence[Any]], Sequence[Any]] = (
            itemgetter(*order) if len(order) > 1 else lambda cells: [cells[i] for i in order]
        )
        self.pack = struct.Struct(f"{len(order)}d").pack

    def expect_more(self) -> None:
        """After a value that was no number: first gaps, and then anything."""
        self.has_only_numbers = not self.has_gaps and self._width <= NARROW
        self.has_gaps = True

    def row(self, cells: list[Any]) -> Row:
        """`cells` has one for each name, and then a NaN. Raises struct.error if one is text."""
        ordered = self.in_row_order(cells)
        if self._width > NARROW and is_sparse(len(cells) - cells.count(nan), self._width):
            return sparse_row(ordered, self._cells)
        if not self._has_intervals:
            try:
                return self.pack(*ordered)
            except struct.error:  # trying is quicker than looking first
                self._has_intervals = any(map(isinstance, ordered, repeat(Interval)))
        return dense_row(ordered)
