"""How long the alarms remember what was usual: one to two periods, each with a whole week in it."""

from dataclasses import dataclass

SECONDS, LEAST_EVENTS = 8 * 86_400, 10_000


@dataclass
class Period:
    events: int = 0  # these two are where it began
    time: float = 0.0
    seemed_over: bool = False


def has_ended(period: Period, events: int, time: float) -> bool:
    """Then it begins again. Two calls in a row must say so, since one time may be wild."""
    if not period.events:
        period.events, period.time = events, time
    seemed_over, period.seemed_over = period.seemed_over, abs(time - period.time) >= SECONDS
    if not (seemed_over and period.seemed_over and events - period.events >= LEAST_EVENTS):
        return False
    period.events, period.time, period.seemed_over = events, time, False
    return True
