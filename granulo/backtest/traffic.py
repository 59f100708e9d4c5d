"""How fast a backtest's events came, and so how much room they need to wait."""

import math

import numpy as np

from granulo.pipeline.decoding.events import Event
from granulo.pipeline.decoding.times import UNIT_SECONDS, parse_time
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.stream import Stream

SAMPLED_EVERY = 16  # events
MIDDLE = 0.05, 0.95  # of the times, so that wild ones don't count
MONTH = 30 * UNIT_SECONDS["d"]


class Traffic:
    def __init__(self) -> None:
        self.times: list[float] = []

    def add(self, batch: ScoredBatch) -> None:
        is_sampled = (batch.events_so_far() % SAMPLED_EVERY == 1) & ~batch.result.is_repeat
        for row in np.flatnonzero(is_sampled).tolist():
            stated = parse_time(item.ts) if isinstance(item := batch.items[row], Event) else None
            if (
                time := stated
                if stated is not None
                else batch.records[row].timestamp / 1000 or None
            ) is not None:
                self.times.append(time)

    def month_of_waiting(self, events: int, streams: list[Stream]) -> dict[str, int] | None:
        """The budgets with which 30 days of the busiest stream's events could wait."""
        if not (self.times and streams):
            return None
        first, last = np.quantile(self.times, MIDDLE)
        busiest = max(streams, key=lambda stream: stream.events)
        own = events * busiest.events / max(sum(stream.events for stream in streams), 1)
        if first == last:
            return None
        waiting = own * (MIDDLE[1] - MIDDLE[0]) / (last - first) * MONTH
        return {
            "waiting_events": rounded_up(waiting),
            "waiting_bytes": rounded_up(waiting * busiest.waiting_size),
        }


def rounded_up(number: float) -> int:
    """To two digits."""
    unit = 10 ** max(len(str(int(number))) - 2, 0)
    return int(math.ceil(number / unit) * unit)
