"""A stream's features, and the models' columns that they take.

A feature takes one column, whether it is a number, a category or text. A category may have words
too. One with more categories than it has slots also gets columns of statistics, and a time gets its
hour and weekday. Each aggregate of an entity's history takes a column too. A feature that changes
its type keeps its old column, which is then missing in every event. So nothing learned is lost if
it changes back, and a row that waits for its label keeps its meaning.
"""

import re
from collections.abc import Container, Iterable
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from granulo.models.arrays import NONE, Columns
from granulo.models.state import Arrays, StoredState
from granulo.pipeline.decoding.words import NAMES
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.features.categories import TAKEN_UNNAMED, UNNAMED, Vocabulary, code_in
from granulo.pipeline.features.fields import Fields, TypeVote
from granulo.pipeline.features.survey import LEAST_VALUES
from granulo.pipeline.inputs.meanings import BOOLEANS
from granulo.pipeline.settings import FeatureType

Derivation = Literal[
    "hour", "weekday", "rate", "recent_rate", "labels", "usual_class", "usual_rate", "aggregate"
]
TIME = "ts"
TIME_PARTS: tuple[Derivation, ...] = "hour", "weekday"
STATISTICS: tuple[Derivation, ...] = "rate", "recent_rate", "labels"
CLASS_STATISTICS: tuple[Derivation, ...] = "usual_class", "usual_rate"


class Column(msgspec.Struct, array_like=True, gc=False):
    feature: str
    type: FeatureType  # of the values that it is made from
    derived: Derivation | None = None
    categories: list[str] = []  # by slot
    aggregate: Aggregate | None = None  # none once it has been retired. `feature` is its name
    is_candidate: bool = False  # as in `Columns`. Models are laid out by it, so it never changes

    @classmethod
    def of(cls, name: str, aggregate: Aggregate) -> "Column":
        """A score is a candidate, which only ensembles read: it is filled in while they run."""
        is_candidate = aggregate.is_automatic or aggregate.take == "score"
        return cls(name, "number", "aggregate", [], aggregate, is_candidate)

    def unnamed(self, but: Container[int] = ()) -> "Column":
        """Returns it with codes in place of its categories' names, but for booleans' and these."""
        names = [
            name if slot in but or name.lower() in BOOLEANS else f"{UNNAMED}{code_in(name)}"
            for slot, name in enumerate(self.categories)
        ]
        return replace(self, categories=names)

    @property
    def has_feature(self) -> bool:
        """It is one of the user's features, or a statistic of one."""
        return not self.is_time and self.derived != "aggregate"

    @property
    def is_time(self) -> bool:
        return self.derived in TIME_PARTS

    @property
    def is_category(self) -> bool:
        """A row holds a category's code for it."""
        return self.type == "category" and not self.derived

    @property
    def is_text(self) -> bool:
        return self.type == "text"

    @property
    def is_class(self) -> bool:
        """It is a category whose slots are the stream's classes."""
        return self.derived == "usual_class"

    @property
    def name(self) -> str:
        return (
            f"{self.feature}.{self.derived}"
            if self.derived not in (None, "aggregate")
            else self.feature
        )


class Schema:
    """It holds each feature's type, the columns in order of opening, and the categories' slots."""

    def __init__(self, votes: dict[str, TypeVote], columns: list[Column], budget: int) -> None:
        """`budget` is the most slots that a feature may take."""
        self.fields = Fields(votes)
        self.columns: list[Column] = []  # replaced on a change, so that earlier batches keep theirs
        self.index: dict[tuple[str, FeatureType], int] = {}  # of the columns that are not derived
        room = max([budget, *(len(column.categories) for column in columns)])
        self.vocabulary = Vocabulary.empty(budget, room)
        self.with_statistics: set[str] = set()
        self.aggregates: dict[int, Aggregate] = {}  # by column
        self.has_time = False
        self.time_name: str | None = None  # of the table's column that gave the times
        self.texts = np.zeros(0, np.int64)  # the columns of words
        self.open(columns)

    @property
    def types(self) -> dict[str, FeatureType]:
        return self.fields.types

    @property
    def has_unnamed(self) -> bool:
        return TAKEN_UNNAMED in self.vocabulary.taken_at

    @property
    def names(self) -> int:
        """The column whose words are the names of an event's features, or NONE."""
        return self.index.get((NAMES, "text"), NONE)

    def active_columns(self) -> dict[int, Column]:
        """Returns them by index, without those of a type that their feature no longer has."""
        columns = enumerate(self.columns)
        return {
            i: c for i, c in columns if not c.has_feature or self.fields.fills(c.feature, c.type)
        }

    def open(self, columns: list[Column]) -> None:
        start, self.columns = len(self.columns), self.columns + columns
        self.vocabulary = self.vocabulary.with_columns([column.is_category for column in columns])
        for index, column in enumerate(columns, start):
            if column.is_time:
                self.has_time = True
            elif column.derived == "aggregate":
                self.aggregates |= {index: column.aggregate} if column.aggregate else {}
            elif column.derived:
                self.with_statistics.add(column.feature)
                self.fields.note_column(column.feature, "has_statistics", True)
            else:
                self.index[column.feature, column.type] = index
                self.fields.note_column(column.feature, column.type, index)
            if column.is_text:
                self.texts = np.append(self.texts, index)
            if column.is_category:
                self.vocabulary.put(index, 0, list(map(code_in, column.categories)), 0)
                self._note_unnamed(index)
                self.fields.note_spellings(column.feature, column.categories)

    def personal_columns(self) -> list[int]:
        """Those whose names may tell of one person, as they are many or have several words."""
        return [
            index
            for index, own in enumerate(self.columns)
            if own.is_category
            and (len(own.categories) >= LEAST_VALUES or (own.feature, "text") in self.index)
        ]

    def drop_names(self, column: int, but: Container[int]) -> None:
        self.columns = list(self.columns)
        self.columns[column] = self.columns[column].unnamed(but)
        self._note_unnamed(column)

    def _note_unnamed(self, column: int) -> None:
        is_unnamed = [name.startswith(UNNAMED) for name in self.columns[column].categories]
        taken_at = self.vocabulary.taken_at[self.vocabulary.row[column]]
        taken_at[np.flatnonzero(is_unnamed)] = TAKEN_UNNAMED

    def class_statistics(self, classes: int) -> list[Column]:
        """Returns those that have yet to be opened. The rates say all there is of two classes."""
        if classes <= 2 or not self.with_statistics:
            return []
        lacking = self.with_statistics - {c.feature for c in self.columns if c.is_class}
        return in_order(Column(f, "category", part) for f in lacking for part in CLASS_STATISTICS)

    def can_keep(self, aggregate: Aggregate) -> bool:
        """Whether its features have their columns."""
        has_parts = all((name, "category") in self.index for name in aggregate.by + aggregate.role)
        return has_parts and (not aggregate.of or (aggregate.of, "number") in self.index)

    def retire(self, column: int) -> None:
        """The aggregate's column stays, and is missing in every later event."""
        del self.aggregates[column]
        self.columns = list(self.columns)
        self.columns[column] = replace(self.columns[column], aggregate=None)

    def hand_over(self, column: int, slot: int, category: str, now: int) -> None:
        self.vocabulary.put(column, slot, [code_in(category)], now)
        self._rename(column, slot, category)

    def free_slots(self, column: int) -> None:
        if self.columns[column].is_category:
            self.vocabulary.free(column)
            self.columns = list(self.columns)
            self.columns[column] = replace(self.columns[column], categories=[])

    def name(self, column: int, slot: int, category: str) -> None:
        """Give a category its name back."""
        self.vocabulary.taken_at[self.vocabulary.row[column], slot] = 0
        self._rename(column, slot, category)

    def _rename(self, column: int, slot: int, category: str) -> None:
        self.columns, categories = list(self.columns), list(self.columns[column].categories)
        categories[slot] = category
        self.columns[column] = replace(self.columns[column], categories=categories)

    def for_models(self, start: int = 0) -> Columns:
        """Describe the columns from this one on."""
        columns, indices = self.columns[start:], range(start, len(self.columns))
        features = [
            self.index[column.feature, column.type] if column.has_feature else index
            for index, column in zip(indices, columns, strict=True)
        ]
        return Columns.numbers(np.array(indices, np.int64))._replace(
            feature=np.array(features, np.int64),
            derived=np.array([column.derived is not None for column in columns], np.bool_),
            former=np.array(list(map(self._former, columns, features)), np.int64),
            is_category=np.array([c.is_category or c.is_class for c in columns], np.bool_),
            is_candidate=np.array([column.is_candidate for column in columns], np.bool_),
            is_text=np.array([column.is_text for column in columns], np.bool_),
        )

    def state(self) -> Arrays:
        return {"used_at": self.vocabulary.used_at[self._is_held()]}

    def restore(self, stored: StoredState) -> None:
        used_at, is_held = self.vocabulary.used_at, self._is_held()
        used_at[is_held] = stored.array("used_at", used_at[is_held])

    def _is_held(self) -> np.ndarray:
        return np.arange(self.vocabulary.codes.shape[1]) < self.vocabulary.held[:, None]

    def _former(self, column: Column, own: int) -> int:
        other: FeatureType = "category" if column.type == "number" else "number"
        found = self.index.get((column.feature, other), own)
        return found if found < own and column.has_feature and not column.is_text else NONE


def statistics_of(feature: str) -> list[Column]:
    return [Column(feature, "category", statistic) for statistic in STATISTICS]


def time_columns() -> list[Column]:
    return [Column(TIME, "number", part) for part in TIME_PARTS]


def in_order(columns: Iterable[Column]) -> list[Column]:
    """Sort the new columns of one event."""
    return sorted(columns, key=lambda column: natural_order(column.feature))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """With this key x2 comes before x10, and the order of an event's keys never matters."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
