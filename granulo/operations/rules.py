"""A model as IF-THEN rules, in the user's names and units."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from granulo.models.arrays import Condition, MeasuredRule, Rule
from granulo.pipeline.features.schema import Column
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.stream import Stream

Described = dict[str, Any]

MEASURES = "precision", "coverage", "recall"


def rules_of(stream: Stream, model: NamedModel) -> list[Described]:
    """Strongest first. They are measured where the model keeps events, and else its granules."""
    if measured := model.forecaster and model.forecaster.measured_rules():
        return [_measured(stream, rule) for rule in measured]
    merged: dict[str, Described] = {}
    for rule in granules_of(stream, model):
        first = merged.setdefault(repr((rule["class"], rule["conditions"])), rule)
        if first is not rule:
            first["granules"] += rule["granules"]
            first["strength"] += rule["strength"]
    return sorted(merged.values(), key=lambda rule: -rule["strength"])


def granules_of(stream: Stream, model: NamedModel) -> list[Described]:
    """Each as it is, strongest first."""
    classes = list(stream.classes)
    return [
        {
            "granule": rule.granule,
            "granules": [rule.granule],
            "class": classes[rule.label],
            "strength": rule.strength,
            **dict.fromkeys(MEASURES),
            "conditions": _conditions(stream, rule),
        }
        for rule in sorted(model.learner.rules(), key=lambda rule: -rule.strength)
    ]


def _measured(stream: Stream, rule: MeasuredRule) -> Described:
    return {
        "granule": next(iter(rule.granules), None),
        "granules": rule.granules,
        "class": list(stream.classes)[rule.label],
        "strength": rule.strength,
        **{name: float(getattr(rule, name)) for name in MEASURES},
        "conditions": [_measured_condition(stream, condition) for condition in rule.conditions],
    }


def _measured_condition(stream: Stream, condition: Condition) -> Described:
    columns = stream.schema.columns
    described = _subject(stream, columns[condition.column]) | {"missing": condition.takes_missing}
    if columns[condition.column].category is not None:
        return described | {
            "categories": [columns[index].category for index in condition.categories],
            "excluded": [columns[index].category for index in condition.excluded],
            "others": condition.takes_others,
        }
    ends = {"above": condition.above, "at_most": condition.at_most}
    seen = None if math.isnan(condition.seen[0]) else list(condition.seen)
    finite = {name: end if math.isfinite(end) else None for name, end in ends.items()}
    return described | finite | {"core": seen, "support": seen}


def _subject(stream: Stream, column: Column) -> Described:
    """With two classes, a rate is that of the second."""
    if column.derived in ("rate", "recent_rate") and len(stream.classes) == 2:
        return {"feature": column.name, "rate_of": list(stream.classes)[1]}
    return {"feature": column.name}


def _conditions(stream: Stream, rule: Rule) -> list[Described]:
    """A feature that the granule has never had a value for sets no condition."""
    by_feature: defaultdict[str, Described] = defaultdict(dict)
    cores = np.column_stack([rule.core_low, rule.core_high]).tolist()
    supports = np.column_stack([rule.support_low, rule.support_high]).tolist()
    for index, column in stream.schema.active_columns().items():
        core, support = cores[index], supports[index]
        if math.isnan(core[0]):
            continue
        if column.category is None:
            by_feature[column.name] = _subject(stream, column) | {"core": core, "support": support}
        else:
            categories = by_feature[column.feature].setdefault("categories", [])
            if support[1] >= 0.5:
                categories.append(column.category)
    return [{"feature": feature} | condition for feature, condition in by_feature.items()]
