"""Reading what the user's own model said of an event."""

from typing import Any

from granulo.pipeline.inputs.meanings import MISSING_CATEGORY, as_name, as_number

Answer = str | dict[str, float] | None  # a class, or probabilities by class
UNREADABLE: Answer = {}
MOST_TOTAL = 1.05  # of probabilities, which may have been rounded


def read_answer(raw: Any, number_class: str | None, text_length: int) -> Answer:
    """A bare number is the probability of `number_class`. With none, a whole one is a class."""
    if type(raw) is str and (number := as_number(raw)) is not None:
        raw = number if number_class or number % 1 else raw
    if raw is None or raw != raw or (type(raw) is str and raw.strip().lower() in MISSING_CATEGORY):
        return None
    if number_class and type(raw) in (int, float):
        raw = {number_class: raw}
    if type(raw) is dict:
        return _read_probabilities(raw, text_length)
    if type(raw) in (str, int, bool) or (type(raw) is float and raw.is_integer()):
        name = as_name(raw)
        return name if len(name) <= text_length else UNREADABLE
    return UNREADABLE


def _read_probabilities(raw: dict[str, Any], text_length: int) -> Answer:
    chances = {}
    for name, value in raw.items():
        chance: Any = as_number(value) if type(value) is str else value
        is_probability = type(chance) in (int, float) and 0 <= chance <= 1
        if is_probability and 0 < len(name.strip()) <= text_length:
            chances[as_name(name)] = float(chance)
        elif value is not None:
            return UNREADABLE
    if sum(sorted(chances.values())) > MOST_TOTAL:
        return UNREADABLE
    return chances or (None if raw else UNREADABLE)
