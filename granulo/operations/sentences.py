"""A rule in words."""

import math

from granulo.operations.rules import Described
from granulo.pipeline.features.categories import NO_NAME

DIGITS = 4
FEW_EVENTS = 50


def as_sentence(rule: Described, most_conditions: int | None = None) -> str:
    clauses = [_clause(condition) for condition in rule["conditions"]]
    if most_conditions and len(clauses) > most_conditions:
        clauses[most_conditions:] = [f"{len(clauses) - most_conditions} more"]
    premise, worth = " AND ".join(clauses) or "anything", f"strength {rule['strength']:.3g}"
    if rule["precision"] is not None:
        basis = f" on only {rule['events']} events" if rule["events"] < FEW_EVENTS else ""
        worth = f"precision {rule['precision']:.1%}{basis}, coverage {rule['coverage']:.1%}"
    return f"IF {premise} THEN {rule['class']} ({worth})"


def _clause(condition: Described) -> str:
    if "text" in condition:
        return str(condition["text"])
    subject = condition["feature"]
    values = _categories(condition) if "categories" in condition else _numbers(condition)
    if condition.get("missing"):
        return f"({subject} is missing, or {values})" if values else f"{subject} is missing"
    return f"{subject} is {values or 'another category'}"


def _categories(condition: Described) -> str:
    named, excluded = condition["categories"], condition.get("excluded")
    is_clearer = NO_NAME in named and excluded and NO_NAME not in excluded
    if condition.get("others") or is_clearer:
        return f"not {_either(excluded)}" if excluded else "given"
    return _either(named)


def _either(names: list[str]) -> str:
    """A model from a file lacks some names, until events bring them."""
    known = [name for name in names if name != NO_NAME]
    rest = len(names) - len(known)
    return " or ".join(known + [f"one of {rest} unnamed" if rest > 1 else NO_NAME] * bool(rest))


def _numbers(condition: Described) -> str:
    core, support = condition["core"], condition["support"]
    if support is None:
        return ""
    digits = _digits(*support)
    if "above" in condition:
        ends = [(w, condition[w]) for w in ("above", "at_most") if condition[w] is not None]
        bounds = (f"{word.replace('_', ' ')} {str(end).removesuffix('.0')}" for word, end in ends)
        return " and ".join(bounds) or "given"
    if core == support:
        return _range(core, digits)
    return f"about {_range(core, digits)} ({_range(support, digits)})"


def _digits(low: float, high: float) -> int:
    """Give enough digits to tell the ends apart, also far from zero."""
    size = max(abs(low), abs(high))
    if low == high:
        return DIGITS + (8 if size >= 10**DIGITS else 2)
    return min(max(DIGITS, math.ceil(math.log10(size / (high - low))) + 2), 17)


def _range(ends: list[float], digits: int) -> str:
    rounded = (float(f"{end:.{digits}g}") for end in ends)
    return " to ".join(dict.fromkeys(f"{end:.15g}" for end in rounded))
