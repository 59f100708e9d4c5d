"""Lengths of time, such as 30d, or counts of events in their place."""

import re
from typing import NamedTuple

import numpy as np

SPAN = re.compile(r"(\d[\d_]{0,14})|(\d{1,24}(?:\.\d+)?) ?([smhdw])", re.ASCII)
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Span(NamedTuple):
    """It is a length of time, in seconds or in events."""

    length: float
    is_time: bool = False


def parse_span(text: str) -> Span:
    if not (match := SPAN.fullmatch(text.strip())):
        raise ValueError("give a number of events, or a time such as 90s, 15m, 2h, 30d or 6w")
    events, amount, unit = match.groups()
    return Span(int(events)) if events else Span(float(amount) * UNIT_SECONDS[unit], True)


def span_text(span: Span) -> str:
    """Write it as a user would, and as `parse_span` reads it back."""
    if not span.is_time:
        return f"{span.length:.0f}"
    unit = next((unit for unit in "dhm" if span.length % UNIT_SECONDS[unit] == 0), "s")
    return f"{np.format_float_positional(span.length / UNIT_SECONDS[unit], trim='-')}{unit}"
