"""A stream's features, and the models' columns that they take.

A number takes one column, and a category one 0-or-1 column for each of its values, within a budget.
A feature with more values than that also gets columns of statistics, and a time its hour and day.
A feature that changes its type keeps its old columns, which are then missing in every event. So
nothing learned is lost if it changes back, and a row that waits for its label keeps its meaning.
"""

import re
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Literal

import msgspec
import numpy as np

from granulo.models.arrays import NONE, Columns
from granulo.pipeline.features.rows import NO_CODE, ColumnMap, code_of
from granulo.pipeline.features.values import TypeVote
from granulo.pipeline.settings import FeatureType

# A category keeps its column for this many events after its last use, and a column changes hands
# only at a review. Otherwise a feature with many values would pass its columns round too fast
# for any to be learned.
CATEGORY_TENURE = 1_000
REVIEW_EVERY = 500  # events

Derivation = Literal["hour", "weekday", "rate", "recent_rate", "labels"]
TIME = "ts"
TIME_PARTS: tuple[Derivation, ...] = "hour", "weekday"
STATISTICS: tuple[Derivation, ...] = "rate", "recent_rate", "labels"


class Column(msgspec.Struct, array_like=True, gc=False):
    feature: str
    category: str | None = None
    code: int = NO_CODE  # stands for the category in rows
    used_at: int = 0  # the number of the last event that had the category
    derived: Derivation | None = None

    @classmethod
    def of_category(cls, feature: str, category: str, now: int) -> "Column":
        return cls(feature, category, code_of(category), now)

    @property
    def type(self) -> FeatureType:
        """Of the values that it is made from."""
        return "number" if self.category is None and self.derived not in STATISTICS else "category"

    @property
    def is_time(self) -> bool:
        return self.derived in TIME_PARTS

    @property
    def name(self) -> str:
        return f"{self.feature}.{self.derived}" if self.derived else self.feature


class Schema:
    def __init__(self, votes: dict[str, TypeVote], columns: list[Column]) -> None:
        self.votes = votes
        self.columns: list[Column] = []  # replaced on a change, so that earlier batches keep theirs
        self.cells: dict[tuple[str, FeatureType], int] = {}  # each one's position in a row
        self._by_category: dict[tuple[str, FeatureType], dict[str | None, Column]] = {}
        self._first_column: dict[tuple[str, FeatureType], int] = {}
        self.with_statistics: set[str] = set()
        self.has_time = False
        self.open(dict(enumerate(columns)))

    @property
    def types(self) -> dict[str, FeatureType]:
        return {name: vote.type for name, vote in self.votes.items()}

    def active_columns(self) -> dict[int, Column]:
        """By index, without those of a type that their feature no longer has."""
        columns = enumerate(self.columns)
        return {i: c for i, c in columns if c.is_time or c.type == self.votes[c.feature].type}

    def columns_of(self, name: str, feature_type: FeatureType) -> Mapping[str | None, Column]:
        """By category. A number's is under None."""
        return self._by_category.get((name, feature_type), {})

    def place(self, wanted: Iterable[Column], budget: int, now: int) -> dict[int, Column]:
        """Where new columns would go, by index, changing nothing. Some may find no place."""
        placed, added = {}, []
        for column in sorted(wanted, key=lambda column: natural_order(column.feature)):
            siblings = self.columns_of(column.feature, column.type).values()
            if len(siblings) < budget:
                added.append(column)
            elif column.feature not in self.with_statistics:
                added += [Column(column.feature, derived=name) for name in STATISTICS]
            elif now % REVIEW_EVERY == 0:
                idlest = min(siblings, key=attrgetter("used_at", "code"))
                if now - idlest.used_at > CATEGORY_TENURE:
                    placed[self.columns.index(idlest)] = column
        return placed | dict(enumerate(added, start=len(self.columns)))

    def place_time(self) -> dict[int, Column]:
        columns = (Column(TIME, derived=part) for part in TIME_PARTS)
        return dict(enumerate(columns, start=len(self.columns)))

    def open(self, placed: dict[int, Column]) -> None:
        columns = self.columns = list(self.columns)
        for index, column in placed.items():
            key = column.feature, column.type
            if column.is_time:
                self.has_time = True
            elif column.derived:
                self.with_statistics.add(column.feature)
            else:
                siblings = self._by_category.setdefault(key, {})
                if index < len(columns):
                    del siblings[columns[index].category]
                siblings[column.category] = column
                self.cells.setdefault(key, len(self.cells))
                self._first_column.setdefault(key, index)
            columns[index : index + 1] = [column]
        cells = [NONE if c.is_time else self.cells[c.feature, c.type] for c in columns]
        codes = np.array([column.code for column in columns], float)
        self.map = ColumnMap(np.array(cells, np.int64), codes, len(self.cells))

    def for_models(self, placed: dict[int, Column] | None = None) -> Columns:
        """These columns, or all. A feature's number is the index of its first column."""
        placed = placed or dict(enumerate(self.columns))
        features = [
            index if c.is_time else self._first_column.get((c.feature, c.type), index)
            for index, c in placed.items()
        ]
        return Columns(
            np.array(list(placed), np.int64),
            np.array([column.category is not None for column in placed.values()], np.bool_),
            np.array(features, np.int64),
            np.array([column.derived is not None for column in placed.values()], np.bool_),
            np.array(list(map(self._former, placed.values(), features)), np.int64),
        )

    def _former(self, column: Column, first: int) -> int:
        other: FeatureType = "category" if column.type == "number" else "number"
        found = self._first_column.get((column.feature, other), first)
        return found if found < first else NONE


def natural_order(name: str) -> tuple[list[str | int], str]:
    """So that x2 comes before x10, and the order of an event's keys never matters."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
