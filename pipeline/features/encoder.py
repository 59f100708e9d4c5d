"""From an event to its row. The schema grows to take whatever is new in it."""

import struct
from collections import Counter
from collections.abc import Callable
from math import nan
from typing import Any

from granulo.pipeline.errors import over_limit, quoted, too_large
from granulo.pipeline.features.layout import Layout
from granulo.pipeline.features.rows import Cell, Row, code_of, dense_row
from granulo.pipeline.features.schema import REVIEW_EVERY, Column, Schema, natural_order
from granulo.pipeline.features.values import (
    Reading,
    TypeVote,
    is_missing,
    plain_category,
    read_category,
    read_number,
    suggested_type,
)
from granulo.pipeline.inputs.events import UNREADABLE, Event, Interval, Value
from granulo.pipeline.settings import FeatureType, ProcessorSettings

NAMED_UNREADABLE = 20  # features that are counted by name
OTHER_FEATURES = "(other)"
CELL_TYPES = float, int, Interval

OpenColumns = Callable[[dict[int, Column]], None]


class Encoder:
    def __init__(self, settings: ProcessorSettings, schema: Schema) -> None:
        self.schema = schema
        self.crowded_out = 0  # categories that lost their column, or found none
        self.unreadable = Counter({OTHER_FEATURES: 0})  # values, by feature
        self._settings = settings
        self._layout: Layout | None = None

    def encode(self, event: Event, now: int, open_columns: OpenColumns) -> Row:
        """`now` is the event's number.

        `open_columns` adds new columns to the schema. If it refuses them, nothing has changed.
        """
        layout, values = self._layout, event.values
        if layout is None or event.names is not layout.names:
            layout = self._layout_for(event.names)
        if layout.has_only_numbers:  # then the values are the cells
            pack, in_row_order = layout.pack, layout.in_row_order
            try:
                if layout.has_gaps:
                    return pack(*in_row_order([nan if v is None else v for v in values]))
                return pack(*in_row_order(values))
            except struct.error:
                layout.expect_more()
        cells: list[Any] = [nan if value is None else value for value in values]
        cells.append(nan)
        used, homeless, is_read = [], 0, True
        for position, categories, is_fixed, is_full in layout.lookups:
            column = categories.get(value := values[position])
            if column is None and type(value) is not str:
                if value is None:
                    continue
                if categories and (is_fixed or type(value) is bool):
                    column = categories.get(value := read_category(value))
            if column is not None:
                cells[position] = column.code
                used.append(column)
            elif (
                is_full
                and now % REVIEW_EVERY
                and (plain := plain_category(value, is_fixed))
                and plain[0] not in categories
            ):
                cells[position] = plain[1]
                homeless += 1
            else:
                cells[position], is_read = None, False
        try:
            row = layout.row(cells) if is_read else None
        except struct.error:
            row = None
        if row is None:
            self._read_rest(event, cells, now, open_columns)
            row = self._layout_for(event.names).row(cells)
        for column in used:
            column.used_at = now
        self.crowded_out += homeless
        return row

    def peek(self, event: Event, now: int) -> tuple[Row, dict[int, Column]]:
        """Its row in the columns as they are, and those that `encode` would open first."""
        if (layout := self._layout) and layout.has_only_numbers and event.names is layout.names:
            try:
                return layout.pack(*layout.in_row_order(event.values)), {}
            except struct.error:
                pass
        votes: dict[str, TypeVote] = {}
        named = zip(event.names, event.values, strict=True)
        readings = {name: self._read(name, value, votes) for name, value in named}
        self._check_room(votes)
        positions = self.schema.cells
        cells: list[Cell] = [nan] * (len(positions) + 1)  # the last takes those that have no cell
        for name, reading in readings.items():
            if isinstance(reading, str):
                cells[positions.get((name, "category"), -1)] = code_of(reading)
            elif isinstance(reading, CELL_TYPES):
                cells[positions.get((name, "number"), -1)] = reading
        return dense_row(cells[:-1]), self._place(readings, now)

    def fix_type(self, name: str, feature_type: FeatureType) -> None:
        self._count_votes({name: TypeVote.fixed(feature_type)})

    def has_room_for_feature(self) -> bool:
        return len(self.schema.votes) < self._settings.limits.features

    def count_unreadable(self, name: str) -> None:
        is_named = name in self.unreadable or len(self.unreadable) <= NAMED_UNREADABLE
        self.unreadable[name if is_named else OTHER_FEATURES] += 1

    def _layout_for(self, names: tuple[str, ...]) -> Layout:
        if self._layout is None or self._layout.names != names:
            self._layout = Layout(names, self.schema, self._settings.budgets.categories)
        self._layout.names = names
        return self._layout

    def _read_rest(
        self, event: Event, cells: list[Any], now: int, open_columns: OpenColumns
    ) -> None:
        """Fill in the cells that are not numbers yet. All that can refuse the event comes first."""
        unread = {
            event.names[position]: position
            for position, cell in enumerate(cells)
            if not isinstance(cell, CELL_TYPES)
        }
        votes: dict[str, TypeVote] = {}
        readings = {n: self._read(n, event.values[unread[n]], votes) for n in sorted(unread)}
        self._check_room(votes)
        if placed := self._place(readings, now):
            replaced = sum(index < len(self.schema.columns) for index in placed)
            open_columns(placed)
            self.crowded_out += replaced
            self._layout = None
        self._count_votes(votes)
        for name, reading in readings.items():
            cells[unread[name]] = self._cell(name, reading, now)

    def _place(self, readings: dict[str, Reading | None], now: int) -> dict[int, Column]:
        schema, wanted = self.schema, []
        for name, reading in readings.items():
            if isinstance(reading, str) and reading not in schema.columns_of(name, "category"):
                wanted.append(Column.of_category(name, reading, now))
            elif isinstance(reading, CELL_TYPES) and (name, "number") not in schema.cells:
                wanted.append(Column(name))
        return schema.place(wanted, self._settings.budgets.categories, now) if wanted else {}

    def _read(self, name: str, value: Value, votes: dict[str, TypeVote]) -> Reading | None:
        """What the value means, or None if it is missing. Its vote is added to `votes`."""
        vote = self.schema.votes.get(name)
        if type(value) is float and vote and vote.type == "number":  # by far the commonest case
            votes[name] = vote.confirmed()
            return value
        declared = self._settings.features.get(name)
        if value is UNREADABLE:
            return UNREADABLE
        if is_missing(value, vote.type if vote else declared):
            return None
        if vote is None:
            vote = TypeVote.fixed(declared) if declared else TypeVote(suggested_type(value))
        elif vote.type == "category" and value in self.schema.columns_of(name, "category"):
            vote = vote.confirmed()  # as when it is settled, and the layout looks the text up
        else:
            vote = vote.after(value)
        votes[name] = vote
        if vote.type == "category":
            return read_category(value, declared is not None)
        number, most = read_number(value), self._settings.limits.magnitude
        if isinstance(number, float) and abs(number) > most:  # it came as text
            raise too_large(name, number, most)
        return number

    def _check_room(self, votes: dict[str, TypeVote]) -> None:
        new = [name for name in votes if name not in self.schema.votes]
        if new and len(self.schema.votes) + len(new) > (most := self._settings.limits.features):
            problem = f"feature {quoted(min(new))} is one too many for this stream"
            raise over_limit(problem, "features", most)

    def _count_votes(self, votes: dict[str, TypeVote]) -> None:
        known = self.schema.votes
        for name in sorted([name for name in votes if name not in known], key=natural_order):
            known[name], self._layout = votes[name], None
        for name, vote in votes.items():
            before, known[name] = known[name], vote
            is_settled = before.is_settled or vote.is_settled
            if before.type != vote.type or (is_settled and before != vote):
                self._layout = None

    def _cell(self, name: str, reading: Reading | None, now: int) -> Cell:
        if isinstance(reading, CELL_TYPES):
            return reading
        if isinstance(reading, str):
            if column := self.schema.columns_of(name, "category").get(reading):
                column.used_at = now
            else:
                self.crowded_out += 1
            return code_of(reading)
        if reading is UNREADABLE:
            self.count_unreadable(name)
        return nan
