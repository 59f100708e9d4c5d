"""How a stream's named features map to the models' columns.

A number takes one column. A category takes one 0-or-1 column for each of its values, within a
budget. Columns are given out as features appear, and by name within an event, so key order never
matters.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from models.arrays import Columns
from pipeline.errors import over_limit, quoted
from pipeline.events import Features, too_long
from pipeline.settings import FeatureType, ProcessorSettings
from pipeline.usual_events import UsualDecoder, usual_decoder
from pipeline.values import Value, parse_value

Row = Sequence[float]
Values = dict[str, Value]

PLAIN_TYPES = frozenset({int, float})
# A category keeps its column for this many events after its last use. Without that, a feature
# with more values than the budget would pass columns round too fast for any to be learned.
CATEGORY_TENURE = 1_000


class Column(NamedTuple):
    feature: str
    category: str | None


@dataclass
class Feature:
    type: FeatureType | None = None  # until its first real value
    columns: dict[str, int] = field(default_factory=dict)  # by category; a number's is under ""
    used_at: dict[str, int] = field(default_factory=dict)  # event number, by category


class FeatureSpace:
    def __init__(self, settings: ProcessorSettings) -> None:
        self._settings = settings
        self._features: dict[str, Feature] = {}
        self._plain_getter: Callable[[Features], Row] | None = None
        self.decode_usual: UsualDecoder | None = None
        self.columns: list[Column] = []
        self.crowded_out = 0  # categories that lost their column, or found none

    @property
    def types(self) -> dict[str, FeatureType | None]:
        return {name: feature.type for name, feature in self._features.items()}

    def plain_row(self, features: Features) -> Row | None:
        """The row, if the event has just the known features, all plain numbers."""
        if self._plain_getter is None or len(features) != len(self.columns):
            return None
        try:
            row = self._plain_getter(features)
        except KeyError:
            return None
        is_plain = PLAIN_TYPES.issuperset(map(type, row))
        return row if is_plain and math.hypot(*row) <= self._settings.limits.magnitude else None

    def parse(self, features: Features) -> Values:
        """Check an event's features, changing nothing."""
        limits = self._settings.limits
        unknown = sorted(features.keys() - self._features.keys())
        if unknown and len(self._features) + len(unknown) > limits.features:
            problem = f"feature {quoted(unknown[0])} is one too many for this stream"
            raise over_limit(problem, "features", limits.features)
        for name in unknown:
            if len(name) > limits.text_length:
                raise too_long(f"the name of feature {quoted(name)}", limits)
        return {
            name: parse_value(name, features[name], self._type_of(name), limits)
            for name in sorted(features)
        }

    def plan(self, values: Values, now: int) -> dict[int, Column]:
        """The columns that these values would open, by index, changing nothing."""
        needed = [
            Column(name, value if isinstance(value, str) else None)
            for name, value in values.items()
            if value is not None and not self._has_column(name, value)
        ]
        opened: dict[int, Column] = {}
        width = len(self.columns)
        for column in sorted(needed, key=lambda column: _natural_order(column.feature)):
            feature = self._features.get(column.feature, Feature())
            if len(feature.columns) < self._settings.budgets.categories:
                opened[width] = column
                width += 1
            else:
                idlest = min(feature.used_at, key=feature.used_at.__getitem__)
                if now - feature.used_at[idlest] > CATEGORY_TENURE:
                    opened[feature.columns[idlest]] = column
        return opened

    def adopt(self, values: Values, opened: dict[int, Column], now: int) -> None:
        """Carry out a plan, and note which categories are in use."""
        unknown = values.keys() - self._features.keys()
        self._features |= {name: Feature() for name in sorted(unknown, key=_natural_order)}
        for index, column in opened.items():
            self._open(index, column)
        if opened:
            self._choose_fast_path()
        for name, value in values.items():
            if isinstance(value, str):
                if self._has_column(name, value):
                    self._features[name].used_at[value] = now
                else:
                    self.crowded_out += 1

    def encode(self, values: Values) -> tuple[Row, Row]:
        """The low and high end of each column. A category without a column is "none of these"."""
        low, high = [math.nan] * len(self.columns), [math.nan] * len(self.columns)
        for name, value in values.items():
            columns = self._features[name].columns
            if isinstance(value, str):
                for category, index in columns.items():
                    low[index] = high[index] = category == value
            elif value is not None:
                low[columns[""]], high[columns[""]] = value
        return low, low if high == low else high

    def document(self) -> dict[str, Any]:
        features = {name: asdict(feature) for name, feature in self._features.items()}
        return {"features": features, "crowded_out": self.crowded_out}

    def restore(self, document: dict[str, Any]) -> None:
        self._features = {name: Feature(**fields) for name, fields in document["features"].items()}
        self.crowded_out = document["crowded_out"]
        by_index = {
            index: Column(name, category or None)
            for name, feature in self._features.items()
            for category, index in feature.columns.items()
        }
        self.columns = [by_index[index] for index in range(len(by_index))]
        self._choose_fast_path()

    def _type_of(self, name: str) -> FeatureType | None:
        feature = self._features.get(name)
        return (feature and feature.type) or self._settings.features.get(name)

    def _has_column(self, name: str, value: Value) -> bool:
        feature = self._features.get(name)
        return feature is not None and (value if isinstance(value, str) else "") in feature.columns

    def _open(self, index: int, column: Column) -> None:
        feature = self._features[column.feature]
        if index < len(self.columns):
            displaced = self.columns[index].category or ""
            del feature.columns[displaced], feature.used_at[displaced]
            self.crowded_out += 1
        self.columns[index : index + 1] = [column]
        feature.columns[column.category or ""] = index
        feature.type = "number" if column.category is None else "category"

    def _choose_fast_path(self) -> None:
        names, settings = tuple(column.feature for column in self.columns), self._settings
        # With one name, itemgetter gives no tuple.
        is_plain = len(names) > 1 and all(column.category is None for column in self.columns)
        self._plain_getter = itemgetter(*names) if is_plain else None
        is_usual = is_plain and settings.fields is None and len(names) <= settings.limits.features
        self.decode_usual = usual_decoder(names, settings.limits) if is_usual else None


def for_models(opened: dict[int, Column]) -> Columns:
    indicator = [column.category is not None for column in opened.values()]
    return Columns(np.array(list(opened), np.int64), np.array(indicator, np.bool_))


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """So that x2 comes before x10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
