"""A stream's features, and the models' columns that they take.

A number takes one column, and a category one 0-or-1 column for each of its values, within a budget.
A feature that changes its type keeps its old columns, which are then missing in every event. So
nothing learned is lost if it changes back, and a row that waits for its label keeps its meaning.
"""

import re
from collections.abc import Iterable, Mapping
from operator import attrgetter

import msgspec
import numpy as np

from granulo.models.arrays import Columns
from granulo.pipeline.features.rows import NO_CODE, ColumnMap
from granulo.pipeline.features.values import TypeVote
from granulo.pipeline.settings import FeatureType

# A category keeps its column for this many events after its last use. Without that, a feature
# with more values than the budget would pass columns round too fast for any to be learned.
CATEGORY_TENURE = 1_000


class Column(msgspec.Struct, array_like=True, gc=False):
    feature: str
    category: str | None = None
    code: int = NO_CODE  # stands for the category in rows, and is never given to another
    used_at: int = 0  # the number of the last event that had the category

    @property
    def type(self) -> FeatureType:
        return "number" if self.category is None else "category"


class Schema:
    def __init__(self, votes: dict[str, TypeVote], columns: list[Column]) -> None:
        self.votes = votes
        self.columns: list[Column] = []  # replaced on a change, so that earlier batches keep theirs
        self.cells: dict[tuple[str, FeatureType], int] = {}  # each one's position in a row
        self._by_category: dict[tuple[str, FeatureType], dict[str | None, Column]] = {}
        self.open(dict(enumerate(columns)))

    @property
    def types(self) -> dict[str, FeatureType]:
        return {name: vote.type for name, vote in self.votes.items()}

    def active_columns(self) -> dict[int, Column]:
        """By index, without those of a type that their feature no longer has."""
        return {i: c for i, c in enumerate(self.columns) if c.type == self.votes[c.feature].type}

    def columns_of(self, name: str, feature_type: FeatureType) -> Mapping[str | None, Column]:
        """By category. A number's is under None."""
        return self._by_category.get((name, feature_type), {})

    def place(self, wanted: Iterable[Column], budget: int, now: int) -> dict[int, Column]:
        """Where new columns would go, by index, changing nothing. Some may find no place."""
        placed, width = {}, len(self.columns)
        for column in sorted(wanted, key=lambda column: natural_order(column.feature)):
            siblings = self.columns_of(column.feature, column.type).values()
            if len(siblings) < budget:
                placed[width] = column
                width += 1
            elif (
                now - (idlest := min(siblings, key=attrgetter("used_at"))).used_at > CATEGORY_TENURE
            ):
                placed[self.columns.index(idlest)] = column
        return placed

    def open(self, placed: dict[int, Column]) -> None:
        columns = self.columns = list(self.columns)
        for index, column in placed.items():
            key = column.feature, column.type
            siblings = self._by_category.setdefault(key, {})
            if index < len(columns):
                del siblings[columns[index].category]
            columns[index : index + 1] = [column]
            siblings[column.category] = column
            self.cells.setdefault(key, len(self.cells))
        cells = np.array([self.cells[c.feature, c.type] for c in columns], np.int64)
        self.map = ColumnMap(cells, np.array([c.code for c in columns], float), len(self.cells))


def for_models(placed: dict[int, Column]) -> Columns:
    indicator = [column.category is not None for column in placed.values()]
    return Columns(np.array(list(placed), np.int64), np.array(indicator, np.bool_))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """So that x2 comes before x10, and the order of an event's keys never matters."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
