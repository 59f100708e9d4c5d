"""From an event to its row. The schema grows to take whatever is new in it."""

import struct
from collections import Counter
from math import nan
from typing import Any, Protocol

from granulo.models.arrays import NONE
from granulo.pipeline.errors import over_limit, quoted, too_large
from granulo.pipeline.features.categories import REVIEW_EVERY, code_of
from granulo.pipeline.features.layout import Layout
from granulo.pipeline.features.rows import Cell, Row, dense_row
from granulo.pipeline.features.schema import Column, Schema, in_order, natural_order, statistics_of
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


class Growing(Protocol):
    def open_columns(self, columns: list[Column]) -> None:
        """If it refuses them, nothing has changed."""

    def hand_over(self, column: int, slot: int, category: str, now: int) -> None: ...


class Encoder:
    def __init__(self, settings: ProcessorSettings, schema: Schema) -> None:
        self.schema = schema
        self.crowded_out = 0  # categories that lost their slot, or found none
        self.unreadable = Counter({OTHER_FEATURES: 0})  # values, by feature
        self._settings = settings
        self._layout: Layout | None = None

    def encode(self, event: Event, now: int, stream: Growing) -> Row:
        """`now` is the event's number."""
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
                cells[position] = column[0]
                used.append(column[1])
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
            self._read_rest(event, cells, now, stream)
            row = self._layout_for(event.names).row(cells)
        used_at = self.schema.vocabulary.used_at
        for slot in used:
            used_at[slot] = now
        self.crowded_out += homeless
        return row

    def peek(self, event: Event, now: int) -> tuple[Row, list[Column]]:
        """Its row in the columns as they are, and those that `encode` would open first."""
        if (layout := self._layout) and layout.has_only_numbers and event.names is layout.names:
            try:
                return layout.pack(*layout.in_row_order(event.values)), []
            except struct.error:
                pass
        votes: dict[str, TypeVote] = {}
        named = zip(event.names, event.values, strict=True)
        readings = {name: self._read(name, value, votes) for name, value in named}
        self._check_room(votes)
        positions = {key: cell for cell, key in enumerate(self.schema.index)}
        cells: list[Cell] = [nan] * (len(positions) + 1)  # the last takes those that have no cell
        for name, reading in readings.items():
            if isinstance(reading, str):
                cells[positions.get((name, "category"), -1)] = code_of(reading)
            elif isinstance(reading, CELL_TYPES):
                cells[positions.get((name, "number"), -1)] = reading
        return dense_row(cells[:-1]), self._place(readings)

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

    def _read_rest(self, event: Event, cells: list[Any], now: int, stream: Growing) -> None:
        """Fill in the cells that are not numbers yet. All that can refuse the event comes first."""
        unread = {
            event.names[position]: position
            for position, cell in enumerate(cells)
            if not isinstance(cell, CELL_TYPES)
        }
        votes: dict[str, TypeVote] = {}
        readings = {n: self._read(n, event.values[unread[n]], votes) for n in sorted(unread)}
        self._check_room(votes)
        if placed := self._place(readings):
            stream.open_columns(placed)
            self._layout = None
        self._count_votes(votes)
        for name, reading in readings.items():
            cells[unread[name]] = self._cell(name, reading, now, stream, placed)

    def _place(self, readings: dict[str, Reading | None]) -> list[Column]:
        schema, wanted = self.schema, []
        for name, reading in readings.items():
            if isinstance(reading, str):
                categories = self._categories(name)
                is_full = len(categories) >= self._settings.budgets.categories
                if (name, "category") not in schema.index:
                    wanted.append(Column(name, "category"))
                elif is_full and name not in schema.with_statistics and reading not in categories:
                    wanted += statistics_of(name)
            elif isinstance(reading, CELL_TYPES) and (name, "number") not in schema.index:
                wanted.append(Column(name, "number"))
        return in_order(wanted)

    def _categories(self, name: str) -> list[str]:
        index = self.schema.index.get((name, "category"))
        return [] if index is None else self.schema.columns[index].categories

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
        elif vote.type == "category" and value in self._categories(name):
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

    def _cell(
        self, name: str, reading: Reading | None, now: int, stream: Growing, placed: list[Column]
    ) -> Cell:
        if isinstance(reading, CELL_TYPES):
            return reading
        if isinstance(reading, str):
            schema, categories = self.schema, self._categories(name)
            index, vocabulary = schema.index[name, "category"], schema.vocabulary
            if reading in categories:
                vocabulary.used_at[vocabulary.row[index], categories.index(reading)] = now
            elif len(categories) < vocabulary.budget:
                schema.add_category(index, reading, now)
                self._layout = None
            else:
                self.crowded_out += 1
                slot = schema.idle_slot(index, now)
                if slot != NONE and all(column.feature != name for column in placed):
                    stream.hand_over(index, slot, reading, now)
                    self._layout = None
            return code_of(reading)
        if reading is UNREADABLE:
            self.count_unreadable(name)
        return nan
