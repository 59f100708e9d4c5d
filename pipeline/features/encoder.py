"""How a stream's named features map to the models' columns.

A number takes one column. A category takes one 0-or-1 column for each of its values, within a
budget. Columns are given out as features appear, and by name within an event, so key order never
matters.
"""

import re
from typing import Any

from granulo.pipeline.decoding.events import Features, too_long
from granulo.pipeline.decoding.usual_events import usual_reader
from granulo.pipeline.errors import over_limit, quoted
from granulo.pipeline.features.rows import Layout
from granulo.pipeline.features.schema import Column, Feature
from granulo.pipeline.features.values import Values, parse_value
from granulo.pipeline.settings import FeatureType, ProcessorSettings

# A category keeps its column for this many events after its last use. Without that, a feature
# with more values than the budget would pass columns round too fast for any to be learned.
CATEGORY_TENURE = 1_000
# A reader takes long to make for many features, so they must first have held still for a while.
FEATURES_PER_STEADY_EVENT = 10
UNSEEN = Feature()


class FeatureSpace:
    def __init__(self, settings: ProcessorSettings) -> None:
        self._settings = settings
        self._features: dict[str, Feature] = {}
        self.columns: list[Column] = []
        self.crowded_out = 0  # categories that lost their column, or found none
        self.layout = Layout({}, [])
        self._steady_events = 0

    @property
    def types(self) -> dict[str, FeatureType | None]:
        return {name: feature.type for name, feature in self._features.items()}

    def parse(self, features: Features) -> Values:
        """Check an event's features, changing nothing."""
        settings, known, limits = self._settings, self._features, self._settings.limits
        unknown = sorted(features.keys() - known.keys())
        if unknown and len(known) + len(unknown) > limits.features:
            problem = f"feature {quoted(unknown[0])} is one too many for this stream"
            raise over_limit(problem, "features", limits.features)
        for name in unknown:
            if len(name) > limits.text_length:
                raise too_long(f"the name of feature {quoted(name)}", limits)
        values: Values = dict.fromkeys(features)
        for name in sorted(features):
            known_type = known.get(name, UNSEEN).type or settings.features.get(name)
            values[name] = parse_value(name, features[name], known_type, limits)
        return values

    def plan(self, values: Values, now: int) -> dict[int, Column]:
        """The columns that these values would open, by index, changing nothing."""
        needed = [
            Column(name, category or None)
            for name, value in values.items()
            for category in [value if isinstance(value, str) else ""]
            if value is not None and category not in self._features.get(name, UNSEEN).columns
        ]
        opened: dict[int, Column] = {}
        width = len(self.columns)
        for column in sorted(needed, key=lambda column: _natural_order(column.feature)):
            feature = self._features.get(column.feature, UNSEEN)
            if len(feature.columns) < self._settings.budgets.categories:
                opened[width] = column
                width += 1
            elif now - min(feature.used_at.values()) > CATEGORY_TENURE:
                idlest = min(feature.used_at, key=feature.used_at.__getitem__)
                opened[feature.columns[idlest]] = column
        return opened

    def knows(self, values: Values) -> bool:
        return values.keys() <= self._features.keys()

    def adopt(self, values: Values, opened: dict[int, Column]) -> None:
        """Carry out a plan."""
        unknown = values.keys() - self._features.keys()
        self._features |= {name: Feature() for name in sorted(unknown, key=_natural_order)}
        for index, column in opened.items():
            self._open(index, column)
        self.layout, self._steady_events = Layout(self._features, self.columns), 0

    def count_steady_event(self) -> bool:
        """Count one that brought nothing new. Returns whether it is time to `specialise`."""
        self._steady_events += 1
        return self._steady_events == 1 + len(self._features) // FEATURES_PER_STEADY_EVENT

    def specialise(self, example: Values) -> None:
        """Make a reader for usual events, and lay rows out in the order of this one's keys."""
        ordered = {name: self._features[name] for name in (*example, *self._features)}
        types = tuple((name, feature.type) for name, feature in ordered.items())
        self.layout = Layout(ordered, self.columns, usual_reader(types, self._settings.limits))

    def document(self) -> dict[str, Any]:
        features = {name: vars(feature) for name, feature in self._features.items()}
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
        self.layout = Layout(self._features, self.columns)

    def _open(self, index: int, column: Column) -> None:
        feature = self._features[column.feature]
        if index < len(self.columns):
            displaced = self.columns[index].category or ""
            del feature.columns[displaced], feature.used_at[displaced]
            self.crowded_out += 1
        self.columns[index : index + 1] = [column]
        feature.columns[column.category or ""] = index
        feature.type = "number" if column.category is None else "category"


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """So that x2 comes before x10."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name
