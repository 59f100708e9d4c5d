"""How fast a backtest's events came, and so how much room they need to wait."""

import math

import numpy as np

from granulo.backtesting.scored import Scored
from granulo.pipeline.inputs.spans import UNIT_SECONDS
from granulo.pipeline.stream import Stream

MOST_SAMPLES = 4096
MIDDLE = 0.05, 0.95  # of the times, so that wild ones don't count
DAY = UNIT_SECONDS["d"]
MONTH = 30 * DAY
MARGIN = 1.1


class Traffic:
    def __init__(self) -> None:
        self._numbers, self.times = np.empty(0, np.int64), np.empty(0)  # of evenly spaced events

    def add(self, batch: Scored, events: int) -> None:
        skipped = (1 << ((max(events, 1) - 1) // MOST_SAMPLES).bit_length()) - 1
        is_timed = ~(batch.is_repeat | np.isnan(batch.times))
        numbers = np.concatenate([self._numbers, batch.numbers[is_timed]])
        times, is_kept = np.concatenate([self.times, batch.times[is_timed]]), numbers & skipped == 0
        self._numbers, self.times = numbers[is_kept], times[is_kept]

    def events_per_day(self) -> float | None:
        """Give None for less than a day, whose rate would say little about a whole one."""
        first, last = np.quantile(self.times if len(self.times) else [0], MIDDLE)
        is_sane = np.abs(self.times - (first + last) / 2) <= last - first
        if not is_sane.any() or (days := np.ptp(self.times[is_sane]) / DAY) < 1:
            return None
        return float(np.ptp(self._numbers[is_sane]) / days)

    def month_of_waiting(self, events: int, streams: list[Stream]) -> dict[str, int] | None:
        """The budgets with which 30 days of the busiest stream's events could wait."""
        first, last = np.quantile(self.times if len(self.times) else [0], MIDDLE)
        if first == last or not streams:
            return None
        busiest = max(streams, key=lambda stream: stream.events)
        own = events * busiest.events / max(sum(stream.events for stream in streams), 1)
        waiting = with_margin(own * (MIDDLE[1] - MIDDLE[0]) / (last - first) * MONTH)
        return {"waiting_events": waiting, "waiting_bytes": waiting * busiest.waiting_size}


def with_margin(events: float) -> int:
    """Rounded up to two digits."""
    unit = 10 ** max(len(str(int(MARGIN * events))) - 2, 0)
    return int(math.ceil(MARGIN * events / unit) * unit)
