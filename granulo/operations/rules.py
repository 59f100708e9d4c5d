"""Granules as IF-THEN rules, in the user's names and units."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from granulo.models.arrays import Rule
from granulo.pipeline.scoring.model_set import NamedModel
from granulo.pipeline.stream import Stream

Described = dict[str, Any]

DIGITS = 4


def rules_of(stream: Stream, model: NamedModel, top: int | None = None) -> list[Described]:
    """Strongest first."""
    classes = list(stream.classes)
    return [
        {
            "granule": rule.granule,
            "class": classes[rule.label],
            "strength": rule.strength,
            "conditions": _conditions(stream, rule),
        }
        for rule in sorted(model.learner.rules(), key=lambda rule: -rule.strength)[:top]
    ]


def as_sentence(rule: Described, most_conditions: int | None = None) -> str:
    clauses = [_clause(condition) for condition in rule["conditions"]]
    if most_conditions and len(clauses) > most_conditions:
        clauses[most_conditions:] = [f"{len(clauses) - most_conditions} more"]
    premise = " AND ".join(clauses) or "anything"
    return f"IF {premise} THEN {rule['class']} (strength {rule['strength']:.3g})"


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
            by_feature[column.feature] = {"core": core, "support": support}
        else:
            categories = by_feature[column.feature].setdefault("categories", [])
            if support[1] >= 0.5:
                categories.append(column.category)
    return [{"feature": feature} | condition for feature, condition in by_feature.items()]


def _clause(condition: Described) -> str:
    feature = condition["feature"]
    if "categories" in condition:
        return f"{feature} is {' or '.join(condition['categories']) or 'another category'}"
    core, support = condition["core"], condition["support"]
    digits = _digits(*support)
    if core == support:
        return f"{feature} is {_range(core, digits)}"
    return f"{feature} is about {_range(core, digits)} ({_range(support, digits)})"


def _digits(low: float, high: float) -> int:
    """Enough to tell the ends apart, also far from zero."""
    size = max(abs(low), abs(high))
    if low == high:
        return DIGITS + (8 if size >= 10**DIGITS else 2)
    return min(max(DIGITS, math.ceil(math.log10(size / (high - low))) + 2), 17)


def _range(ends: list[float], digits: int) -> str:
    rounded = (float(f"{end:.{digits}g}") for end in ends)
    return " to ".join(dict.fromkeys(f"{end:.15g}" for end in rounded))
