"""A model as IF-THEN rules, in the user's names and units."""

import math
from typing import Any

import numpy as np

from granulo.models.arrays import Condition, MeasuredRule, Rule
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.stream import Stream

Described = dict[str, Any]

MEASURES = "precision", "coverage", "recall", "events"
RATES = "rate", "recent_rate"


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
        **{name: getattr(rule, name) for name in MEASURES},
        "conditions": [_measured_condition(stream, c, rule.label) for c in rule.conditions],
    }


def _measured_condition(stream: Stream, condition: Condition, label: int) -> Described:
    columns = stream.schema.columns
    described: Described = {
        "feature": columns[condition.column].name,
        "missing": condition.takes_missing,
    }
    if columns[condition.column].category is not None:
        return described | {
            "categories": [columns[index].category for index in condition.categories],
            "excluded": [columns[index].category for index in condition.excluded],
            "others": condition.takes_others,
        }
    if condition.seen is None:
        return described | dict.fromkeys(("above", "at_most", "core", "support"))
    below, least, most, above = condition.seen
    if columns[condition.column].derived in RATES and len(stream.classes) == 2:
        described["rate_of"] = list(stream.classes)[label]
        if label == 0:  # it is kept for the second class
            above, most, least, below = (0 - end for end in condition.seen)
    ends = {"above": _roundest(below, least), "at_most": _roundest(most, above)}
    return described | ends | {"core": [least, most], "support": [least, most]}


def _roundest(low: float, high: float) -> float | None:
    """A threshold of few digits that is at least one value and below the next, if both exist."""
    if math.isinf(high - low):
        return None
    rounded = (float(f"{x:.{digits}g}") for digits in range(1, 18) for x in (low, (low + high) / 2))
    return next(threshold for threshold in rounded if low <= threshold < high)


def _conditions(stream: Stream, rule: Rule) -> list[Described]:
    """A feature that the granule has never had a value for sets no condition."""
    by_feature: dict[tuple[str, str | None], Described] = {}
    cores = np.column_stack([rule.core_low, rule.core_high]).tolist()
    supports = np.column_stack([rule.support_low, rule.support_high]).tolist()
    for index, column in stream.schema.active_columns().items():
        core, support = cores[index], supports[index]
        if math.isnan(core[0]):
            continue
        condition = by_feature.setdefault(
            (column.feature, column.derived), {"feature": column.name}
        )
        if column.category is None:
            condition |= {"core": core, "support": support}
        else:
            categories = condition.setdefault("categories", [])
            if support[1] >= 0.5:
                categories.append(column.category)
    return list(by_feature.values())
