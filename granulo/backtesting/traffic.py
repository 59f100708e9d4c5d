"""How fast a backtest's events came, and so how much room they need to wait."""

import math

import numpy as np

from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.inputs.meanings import parse_time
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.inputs.spans import UNIT_SECONDS
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.stream import Stream

MOST_SAMPLES = 4096
MIDDLE = 0.05, 0.95  # of the times, so that wild ones don't count
MONTH = 30 * UNIT_SECONDS["d"]
MARGIN = 1.1


class Traffic:
    def __init__(self) -> None:
        self.times: dict[int, float] = {}  # of evenly spaced events, by number
        self._stride = 1

    def add(self, batch: ScoredBatch) -> None:
        numbers = batch.events_so_far()
        for row in np.flatnonzero((numbers % self._stride == 0) & ~batch.result.is_repeat).tolist():
            if (time := _time_of(batch.items[row], batch.records[row])) is not None:
                self.times[int(numbers[row])] = time
        while batch.events > MOST_SAMPLES * self._stride:
            self._stride *= 2
            self.times = {n: time for n, time in self.times.items() if n % self._stride == 0}

    def month_of_waiting(self, events: int, streams: list[Stream]) -> dict[str, int] | None:
        """The budgets with which 30 days of the busiest stream's events could wait."""
        first, last = np.quantile(list(self.times.values()) or [0], MIDDLE)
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


def _time_of(item: Event | Label, record: Record) -> float | None:
    if isinstance(item, Event) and item.ts is not None:
        return parse_time(item.ts)
    return record.timestamp / 1000 if record.timestamp > 0 else None
