"""A model as IF-THEN rules, in the user's names and units."""

import math
from collections.abc import Iterable
from itertools import starmap
from typing import Any

import numpy as np

from granulo.models.arrays import Condition, MeasuredRule, Rule
from granulo.pipeline.features import categories
from granulo.pipeline.features.aggregates import class_in_words
from granulo.pipeline.features.schema import Column
from granulo.pipeline.scoring.named_model import NamedModel
from granulo.pipeline.stream import Stream

Described = dict[str, Any]

MEASURES = "precision", "coverage", "recall", "events"
RATES = "rate", "recent_rate"


def rules_of(stream: Stream, model: NamedModel) -> list[Described]:
    """List them, strongest first. A model that keeps no events has its granules for rules."""
    rules = _every_rule(stream, model)
    # Where the words decide, it would be wrong to say that anything has one class.
    return [rule for rule in rules if rule["conditions"]] if stream.text_features else rules


def _every_rule(stream: Stream, model: NamedModel) -> list[Described]:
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
    """Describe each granule as it is, strongest first."""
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
    column, classes = stream.schema.columns[condition.column], list(stream.classes)
    described: Described = {"feature": column.name, "missing": condition.takes_missing}
    if column.is_category or column.is_class:
        return described | {
            "categories": _names(stream, column, condition.categories),
            "excluded": _names(stream, column, condition.excluded),
            "others": condition.takes_others,
        }
    if condition.seen is None:
        return _with_text(
            column, described | dict.fromkeys(("above", "at_most", "core", "support"))
        )
    below, least, most, above = condition.seen
    if column.derived in RATES and stream.derived.table.totals.highest == 1:
        rated = label if len(classes) == 2 else 0
        described["rate_of"] = classes[rated]
        if rated == 0:  # it is kept for all the other classes together
            above, most, least, below = (0 - end for end in condition.seen)
    ends = {"above": _roundest(below, least), "at_most": _roundest(most, above)}
    return _with_text(column, described | ends | {"core": [least, most], "support": [least, most]})


def _with_text(column: Column, condition: Described) -> Described:
    """A condition on an entity's history gets its `text`, since its name says little."""
    ends = {"over": condition["above"], "at most": condition["at_most"]}
    ends = {word: end for word, end in ends.items() if end is not None}
    if own := column.aggregate:
        bounds = " and ".join(f"{word} {own.shown(end)}" for word, end in ends.items())
        known, unknown = own.in_words(bounds or "some amount"), own.unknown
    elif "rate_of" in condition:
        lately = "lately " * (column.derived == "recent_rate")
        rate = f"{lately}this {column.feature}'s {class_in_words(condition['rate_of'])} rate"
        bounds = " and ".join(starmap(_beside_overall, ends.items()))
        known, unknown = f"{rate} is {bounds or 'known'}", f"{column.feature} is missing"
    else:
        return condition
    clauses = [unknown] * condition["missing"] + [known] * bool(condition["support"])
    return condition | {"text": f"({', or '.join(clauses)})" if clauses[1:] else clauses[0]}


def _beside_overall(word: str, difference: float) -> str:
    gap = f" {'plus' if difference > 0 else 'minus'} {100 * abs(difference):.3g} points"
    return f"{word} the overall rate{gap * bool(difference)}"


def _roundest(low: float, high: float) -> float | None:
    """Find a threshold of few digits, from `low` up to but not at `high`, if both are finite."""
    if math.isinf(high - low):
        return None
    rounded = (float(f"{x:.{digits}g}") for digits in range(1, 18) for x in (low, (low + high) / 2))
    return next(threshold for threshold in rounded if low <= threshold < high)


def _conditions(stream: Stream, rule: Rule) -> list[Described]:
    """A feature that the granule has never had a value for sets no condition."""
    conditions: list[Described] = []
    cores = np.column_stack([rule.core_low, rule.core_high]).tolist()
    supports = np.column_stack([rule.support_low, rule.support_high]).tolist()
    for index, column in stream.schema.active_columns().items():
        if index in rule.categories:
            names = _names(stream, column, rule.categories[index])
            conditions.append({"feature": column.name, "categories": names})
        elif not (column.is_candidate or math.isnan(cores[index][0])):
            conditions.append(
                {"feature": column.name, "core": cores[index], "support": supports[index]}
            )
    return conditions


def _names(stream: Stream, column: Column, slots: Iterable[int]) -> list[str]:
    names = (
        list(stream.classes) if column.is_class else list(map(categories.shown, column.categories))
    )
    # After a rollback, an event that waited may name a class that this version never had.
    return [names[slot] for slot in slots if slot < len(names)]
