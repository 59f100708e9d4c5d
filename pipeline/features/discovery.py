"""Which aggregates a stream has: the user's own, and those that its surveys propose."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import replace

from granulo.models.arrays import Flags, Floats
from granulo.models.state import Arrays, StoredState
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.features.schema import Column, Schema
from granulo.pipeline.features.survey import LABEL, LEAST_VALUES, EventRun, proposals
from granulo.pipeline.settings import ProcessorSettings

LEAST_ROWS, MOST_ROWS, MOST_CELLS = 256, 2**14, 2**17  # in a survey's run
MOST_PAUSE = 2**18  # events between two runs
MOST_AUTOMATIC, MOST_EACH = 32, 12  # columns, in all or for each named entity. Each costs time
NEW_SCALE = 10  # times longer or shorter, for a half-life to be worth another column

Count = Annotated[int, msgspec.Meta(ge=0)]


class Progress(msgspec.Struct):
    next_at: Count = 0  # the events by which the run ends, or else the next one starts
    columns: list[Count] = []  # that the run has; none between runs
    unlabelled: list[Aggregate] = []  # proposed, and waiting for a class to follow
    entities: list[str] | None = None  # that were last named


class Discovery:
    """It holds the run of events that is being surveyed, if there is one."""

    def __init__(self, schema: Schema, settings: ProcessorSettings) -> None:
        self.progress = Progress(entities=settings.entities)
        self._schema, self._settings = schema, settings
        self._rows, self._filled = np.empty((0, 0)), 0  # the first column is the time
        self._is_on = settings.entities != [] and settings.preset != "paper"

    @property
    def size(self) -> int:
        return self._rows.nbytes

    def follow_settings(self) -> bool:
        """Start afresh if other entities are named than before. Returns whether they are."""
        named, old = self._settings.entities, self.progress
        if named is None or (old.entities is not None and set(named) == set(old.entities)):
            return False
        unlabelled = [own for own in old.unlabelled if own.is_for(named)]
        self.progress = Progress(unlabelled=unlabelled, entities=named)
        self.drop_run()
        return True

    def note(self, times: Floats, sent: Floats, counts: Flags) -> None:
        rows = counts.nonzero()[0][: len(self._rows) - self._filled]
        own = self._rows[self._filled : self._filled + len(rows)]
        own[:, 0], own[:, 1:] = times[rows], sent[rows][:, self.progress.columns]
        self._filled += len(rows)

    def erase(self, column: int, match: Callable[[Floats], Flags]) -> None:
        """Drop the events of the run whose value in that column passes `match`."""
        if column in self.progress.columns:
            rows = self._rows[: self._filled]
            kept = rows[~match(rows[:, 1 + self.progress.columns.index(column)])]
            rows[: len(kept)], rows[len(kept) :], self._filled = kept, 0, len(kept)

    def start_again(self) -> None:
        self.progress.next_at = 0
        self.drop_run()

    def drop_run(self) -> None:
        self.progress.columns, self._rows, self._filled = [], np.empty((0, 0)), 0

    def is_due(self, events: int) -> bool:
        if not self._is_on or events < max(self.progress.next_at, LEAST_ROWS):
            return False
        schema = self._schema
        has_many = schema.vocabulary.held.max(initial=0) >= LEAST_VALUES or schema.with_statistics
        may_find = self._settings.entities or schema.has_time or has_many
        return bool(self.progress.columns or (may_find and self._room()))

    def go_on(self, events: int, horizon: int, reliance: Floats) -> list[Column]:
        """Start a run, or end it. Returns the columns to open."""
        progress, columns = self.progress, self._schema.active_columns()
        if not progress.columns:
            progress.columns = [
                index for index, column in columns.items() if not (column.derived or column.is_text)
            ]
            rows = min(events, horizon, MOST_ROWS, MOST_CELLS // (len(progress.columns) + 1))
            rows = max(rows - rows % LEAST_ROWS, LEAST_ROWS) if progress.columns else 0
            self._rows, self._filled = np.zeros((rows, len(progress.columns) + 1)), 0
            progress.next_at = events + rows
            return []
        times, *by_column = self._rows[: self._filled].T
        run = EventRun(times, {}, {}, {})
        for index, values in zip(progress.columns, by_column, strict=True):
            if column := columns.get(index):
                (run.categories if column.is_category else run.numbers)[column.feature] = values
                run.reliance[column.feature] = reliance.item(index)
        wanted = self._new(proposals(run, self._settings.entities) if len(times) else [])
        self.drop_run()
        progress.next_at = events + min(events, MOST_PAUSE)
        progress.unlabelled += [own for own in wanted if own.label == LABEL]
        return self._columns(own for own in wanted if own.label != LABEL)

    def with_class(self, label: str | None, is_mature: bool) -> list[Column]:
        """Returns the columns that have waited for a class to follow. With None there is none.

        Scores also wait until the model is mature, since its first ones mean something else.
        """
        waiting = self.progress.unlabelled if label is not None else []
        self.progress.unlabelled = [a for a in waiting if a.take == "score" and not is_mature]
        ready = (replace(a, label=label) for a in waiting if a not in self.progress.unlabelled)
        return self._columns(ready)

    def given(self) -> Iterator[Column]:
        """The user's aggregates that have yet to be opened, and whose features have come."""
        schema = self._schema
        known = {schema.columns[index].feature for index in schema.aggregates}
        for name in sorted(self._settings.aggregates.keys() - known):
            if schema.can_keep(aggregate := Aggregate.given(self._settings.aggregates[name])):
                yield Column.of(name, aggregate)

    def state(self) -> Arrays:
        return {"run": self._rows, "filled": np.array(self._filled)} if self._rows.size else {}

    def restore(self, progress: Progress, stored: StoredState) -> None:
        is_sound = all(index < len(self._schema.columns) for index in progress.columns)
        is_sound &= all(map(self._schema.can_keep, progress.unlabelled))
        stored.require(is_sound, "run", "has a column that the stream lacks")
        if progress.columns:
            like = np.empty((stored.length("run", MOST_ROWS), len(progress.columns) + 1))
            self._rows = stored.array("run", like)
            self._filled = int(stored.array("filled", np.array(0), range(len(like) + 1)))
        self.progress = progress

    def _columns(self, automatic: Iterable[Aggregate]) -> list[Column]:
        """One gives way to the user's own of the same name."""
        given = self._settings.aggregates
        return [Column.of(own.name, own) for own in automatic if own.name not in given]

    def _new(self, proposed: list[Aggregate]) -> list[Aggregate]:
        known = [*self._schema.aggregates.values(), *self.progress.unlabelled]
        new = [own for own in proposed if not any(_are_alike(own, other) for other in known)]
        return new[: self._room()]

    def _room(self) -> int:
        """For more automatic aggregates."""
        most = max(MOST_AUTOMATIC, MOST_EACH * len(self._settings.entities or ()))
        own = sum(aggregate.is_automatic for aggregate in self._schema.aggregates.values())
        return max(most - own - len(self.progress.unlabelled), 0)


def _are_alike(new: Aggregate, known: Aggregate) -> bool:
    def gist(own: Aggregate) -> tuple[object, ...]:
        take = "ratio" if own.take == "difference" else own.take
        role = {*zip(own.by, own.kept_by, strict=True)}
        return role, take, own.of, own.label is None, bool(own.recent)

    if gist(new) != gist(known):
        return False
    if not (new.half_life and known.half_life) or new.take == "since_last":
        return True
    ratio = new.half_life.length / known.half_life.length
    return new.half_life.is_time == known.half_life.is_time and 1 / NEW_SCALE < ratio < NEW_SCALE
