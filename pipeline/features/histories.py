"""A stream's entities: from the aggregates among its columns to the tables that keep them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Ints
from granulo.models.entities import following
from granulo.models.entities.following import LOOKUP, MOST_PARTS, OUTPUT, RECIPE, Histories
from granulo.models.entities.scores import NO_SCORES, PLACE, SCORE, EarlierScores
from granulo.models.entities.table import CELL, FREE, Tables, slot_bytes
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, positions_in
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.features.schema import Schema
from granulo.pipeline.inputs.spans import Span

Entity = tuple[str, ...]  # the features that name it

LEAST_SLOTS, MOST_LOAD = 1024, 0.6
LEAST_SPARE = 300  # slots, so that a table lasts from one upkeep to the next
PAIRS_SHARE = 0.25  # of the budget. Most pairs are met only once, and would crowd out the rest
TAKES = {
    "count": following.COUNT,
    "sum": following.SUM,
    "mean": following.MEAN,
    "ratio": following.RATIO,
    "difference": following.DIFFERENCE,
    "rate": following.RATE,
    "since_last": following.SINCE_LAST,
    "score": following.SCORE,
}
LOG_OF_2 = 0.6931471805599453


class Cell(NamedTuple):
    """What one cell of an entity follows. Aggregates that need the same one share it."""

    kind: int
    of: str | None  # a feature or a class
    half_life: Span | None
    last: int

    @classmethod
    def all_of(cls, aggregate: Aggregate) -> list["Cell"]:
        kinds = {"since_last": following.AGE, "score": following.SCORES}
        usual = following.LABELS if aggregate.label else following.EVENTS
        kind = kinds.get(aggregate.take, following.VALUES if aggregate.of else usual)
        own = cls(kind, aggregate.of or aggregate.label, aggregate.half_life, aggregate.last)
        return [own, cls(kind, own.of, None, aggregate.recent)] if aggregate.recent else [own]


class EntityHistories:
    """It holds a table for each kind of entity that the stream's aggregates are kept by.

    Tables are laid out again, or grow, only between batches.
    """

    def __init__(self, schema: Schema) -> None:
        self.kernel = NO_HISTORIES._replace(clock=np.full(following.SLACK + 1, np.nan))
        self.scores = NO_SCORES
        self.score_columns = self.score_positions = np.empty(0, np.int64)
        self.grows_at = 0  # the stream's events, before which no table can be too full
        self._schema, self._scores = schema, np.zeros(0, SCORE)
        self._cells: dict[Entity, list[Cell]] = {}

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(array.nbytes for array in self.kernel.tables)

    @property
    def counts(self) -> dict[Entity, int]:
        """How many entities of each kind it remembers."""
        return dict(zip(self._cells, self.kernel.tables.tables["held"].tolist(), strict=True))

    def follow_schema(self, class_of: Callable[[str | None], int]) -> None:
        """Call this when aggregates have been added or retired, or a class has been added."""
        aggregates, cells = self._schema.aggregates, dict[Entity, list[Cell]]()
        if not (aggregates or self._cells):
            return
        for aggregate in aggregates.values():
            own = cells.setdefault(aggregate.kept_by, [])
            own += [cell for cell in Cell.all_of(aggregate) if cell not in own]
        if list(cells.items()) != list(self._cells.items()):
            slots = dict(zip(self._cells, self.kernel.tables.tables["slots"].tolist(), strict=True))
            self._lay_out(cells, [slots.get(by, LEAST_SLOTS if by else 1) for by in cells])
        self._plan(class_of)

    def make_room(self, rows: int) -> bool:
        """For a batch. Returns whether that replaced `kernel`."""
        if rows <= len(self.kernel.places):
            return False
        self.kernel = self.kernel._replace(
            places=np.zeros((2 * rows, len(self.score_columns)), PLACE)
        )
        self._pin_scores()
        return True

    def wanted_slots(self, events: int, budget: int) -> Ints:
        """By table, enough for a while. Smaller ones come first, since they cost least."""
        tables = self.kernel.tables.tables
        slots, sizes = tables["slots"].copy(), slot_bytes(tables["width"])
        parts = np.array(list(map(len, self._cells)))
        spare = min(max(events // 16, LEAST_SPARE), 16 * LEAST_SPARE)
        for table in np.argsort(slots * sizes, kind="stable").tolist():
            if parts[table] and tables["held"][table] + spare > MOST_LOAD * slots[table]:
                room = budget - slots @ sizes
                if parts[table] > 1:
                    room = min(room, int(PAIRS_SHARE * budget) - (slots * (parts > 1)) @ sizes)
                more = min(slots[table], room // sizes[table])
                slots[table] += more if 8 * more >= slots[table] else 0
        return slots

    def bytes_with(self, slots: Ints) -> int:
        return int(slots @ slot_bytes(self.kernel.tables.tables["width"]))

    def grow(self, slots: Ints, events: int) -> None:
        if (slots != self.kernel.tables.tables["slots"]).any():
            self._lay_out(self._cells, slots.tolist())
            self._pin_scores()
        spare = MOST_LOAD * slots - self.kernel.tables.tables["held"]
        spare = np.where(spare > 0, spare, slots / 8)[slots > 1]  # one that is full can wait
        self.grows_at = events + int(spare.min(initial=2**40)) - LEAST_SPARE

    def erase(self, feature: str, codes: Floats) -> None:
        """Drop the entities that have one of these values, alone or in a pair."""
        for table, by in enumerate(self._cells):
            if feature in by:
                self.kernel.tables.drop(table, by.index(feature), len(by), codes)

    def clear(self) -> None:
        """Drop every entity, and the room that they took."""
        cells, shares, self._cells = self._cells, self.kernel.shares, {}
        self._lay_out(cells, [LEAST_SLOTS if by else 1 for by in cells])
        self.kernel = self.kernel._replace(shares=shares)
        self.kernel.clock.fill(np.nan)
        self._pin_scores()

    def state(self) -> Arrays:
        if not self._cells:
            return {}
        (tables, keys, heads, cells), own = self.kernel.tables, self.kernel
        arrays = {"slots": tables["slots"], "keys": keys, "heads": heads, "cells": cells}
        return arrays | {"shares": own.shares, "clock": own.clock, "due": np.array(self.grows_at)}

    def restore(self, stored: StoredState) -> None:
        if not self._cells:
            return
        own = self.kernel
        slots = stored.array("slots", own.tables.tables["slots"], range(1, 2**31))
        stored.require(slots.sum() == stored.length("keys"), "slots", "do not fit the keys")
        like = Tables.blank(slots.tolist(), own.tables.tables["width"].tolist())
        arrays = (stored.array(name, getattr(like, name), None) for name in Tables._fields[1:])
        tables = Tables(like.tables, *arrays)
        like.tables["held"] = np.add.reduceat(tables.keys != FREE, like.tables["first"], dtype=int)
        shares, clock = stored.array("shares", own.shares), stored.array("clock", own.clock)
        self.kernel = own._replace(tables=tables, shares=shares, clock=clock)
        self.grows_at = int(stored.array("due", np.array(0), None))
        self._pin_scores()

    def _lay_out(self, cells: dict[Entity, list[Cell]], slots: list[int]) -> None:
        old, tables = self.kernel, Tables.blank(slots, list(map(len, cells.values())))
        sources = positions_in(list(self._cells), list(cells))
        for table, (source, (by, own)) in enumerate(zip(sources, cells.items(), strict=True)):
            if source is not None:
                places = [NONE if at is None else at for at in positions_in(self._cells[by], own)]
                tables.copy_table(table, old.tables, source, places)
        before, after = (
            [(by, c) for by in side for c in side[by]] for side in (self._cells, cells)
        )
        places = [len(before) if at is None else at for at in positions_in(before, after)]
        shares = np.append(old.shares, np.zeros(1, CELL))[places]
        self.kernel, self._cells = old._replace(tables=tables, shares=shares), cells
        self.grows_at = 0

    def _plan(self, class_of: Callable[[str | None], int]) -> None:
        schema, cells = self._schema, self._cells
        derived = [index for index, column in enumerate(schema.columns) if column.derived]
        starts = dict(zip(cells, np.cumsum([0, *map(len, cells.values())]).tolist(), strict=False))
        # Other roles come first, so that they read what was there before the event.
        ways = [(own.by, own.role) for own in schema.aggregates.values() if own.role]
        told = {way: list[int]() for way in (*ways, *zip(cells, cells, strict=True))}
        for index, aggregate in schema.aggregates.items():
            told[aggregate.by, aggregate.kept_by].append(index)
        lookups, outputs, scores = [], list[tuple[int, ...]](), list[tuple[int, int, int]]()
        for (by, kept_by), indices in told.items():
            parts = [*(schema.index[name, "category"] for name in by), *[NONE] * MOST_PARTS]
            own, first = cells[kept_by], len(outputs)
            for index in indices:
                aggregate, place = schema.aggregates[index], derived.index(index)
                cell, recent, *_ = *map(own.index, Cell.all_of(aggregate)), NONE
                take = TAKES[aggregate.take]
                if take == following.SCORE:
                    place = len(scores)
                    scores.append((index, class_of(aggregate.label), aggregate.last or 2**20))
                take = following.SUM if take == following.COUNT and aggregate.label else take
                outputs.append((take, cell, recent, place, index if aggregate.is_watched else NONE))
            has_labels = by == kept_by and any(cell.kind == following.LABELS for cell in own)
            ranges = starts[kept_by], first, len(outputs)
            table = list(cells).index(kept_by)
            lookups.append((table, parts[:MOST_PARTS], by == kept_by, has_labels, *ranges))
        recipes = [self._recipe(cell, class_of) for own in cells.values() for cell in own]
        self._scores = np.array(scores, SCORE)
        self.score_columns = self._scores["column"]
        self.score_positions = np.searchsorted(derived, self.score_columns)
        self.kernel = self.kernel._replace(
            lookups=np.array(lookups, LOOKUP),
            recipes=np.array(recipes, RECIPE),
            outputs=np.array(outputs, OUTPUT),
            places=np.zeros((0, len(scores)), PLACE),
            work=np.empty((max(map(len, cells.values()), default=0), 3)),
        )
        self._pin_scores()

    def _recipe(self, cell: Cell, class_of: Callable[[str | None], int]) -> tuple[float, ...]:
        is_value, span = cell.kind == following.VALUES, cell.half_life or Span(math.inf)
        of = self._schema.index[cell.of or "", "number"] if is_value else class_of(cell.of)
        pace = 1 if cell.kind == following.AGE else LOG_OF_2 / span.length
        return cell.kind, of, pace * span.is_time, pace * (not span.is_time), cell.last or math.inf

    def _pin_scores(self) -> None:
        own = self.kernel
        has_scores = len(self.score_columns) > 0
        self.scores = (
            Pinned(EarlierScores(self._scores, own.places, own.tables.cells))
            if has_scores
            else NO_SCORES
        )


NO_HISTORIES = Histories(
    tables=Tables.blank([], []),
    lookups=np.zeros(0, LOOKUP),
    recipes=np.zeros(0, RECIPE),
    outputs=np.zeros(0, OUTPUT),
    shares=np.zeros(0, CELL),
    clock=np.zeros(0),
    places=np.zeros((2**40, 0), PLACE),  # which has room for any batch
    work=np.zeros((0, 3)),
)
