"""Where a run's events lie along a chart: by their dates, or else by their numbers."""

from datetime import datetime

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from granulo.backtesting.report.charts import Tick, round_numbers
from granulo.models.arrays import Floats
from granulo.pipeline.inputs.meanings import LATEST_EPOCH
from granulo.pipeline.inputs.spans import UNIT_SECONDS

MOST_SAMPLES, MOST_TICKS = 4096, 10
NEIGHBOURS = 5  # of which the median is taken, so that a wild time doesn't stretch the axis
SLACK, MOST_STRAYS = 0.02, 0.1  # of the run's span, and the share of times further out of order
MOST_COUNTED = 1e8  # times that start below this, in 1973, are seconds since some start
DAY = UNIT_SECONDS["d"]
# The steps between ticks, in numpy's units.
STEPS = {"s": (1, 5, 15, 30), "m": (1, 5, 15, 30), "h": (1, 3, 6, 12), "D": (1, 2, 4, 7, 14)}
STEPS |= {"M": (1, 2, 3, 6), "Y": (1, 2, 5, 10, 20, 50, 1000)}
FORMATS = {"s": "%H:%M:%S", "m": "%H:%M", "h": "%H:%M", "D": "%d %b", "M": "%b %Y", "Y": "%Y"}


class Timeline:
    """It goes by dates if most events have one, and they come in order. Dates are in UTC."""

    def __init__(self, times: Floats) -> None:
        """`times` is by the event's number, from 1."""
        self._times, events = times, len(times) - 1
        numbers = np.unique(np.linspace(1, events, MOST_SAMPLES).round().astype(int))
        timed = numbers[np.abs(times[numbers]) < LATEST_EPOCH]
        steady = _steady(times[timed]) if 2 * len(timed) > len(numbers) else None
        self.is_dated = steady is not None
        self._numbers = np.array([0, events]) if steady is None else timed
        self._places = self._numbers if steady is None else steady
        self._first, self._span = float(self._places[0]), float(np.ptp(self._places))

    def x(self, event: float) -> float:
        """In per cent of the width."""
        return self._per_cent(float(np.interp(event, self._numbers, self._places)))

    @property
    def ticks(self) -> list[Tick]:
        if not self.is_dated:
            numbers = [n for n in round_numbers(0, self._span) if n <= self._span]
            return [Tick(self._per_cent(number), f"{number:,.0f}") for number in numbers]
        ends = np.array([self._first, self._first + self._span]).astype(int).astype("M8[s]")
        for unit, step in ((unit, step) for unit, steps in STEPS.items() for step in steps):
            first, last = ends.astype(f"M8[{unit}]").astype(int).tolist()
            if len(own := range(first - first % step, last + 1, step)) <= MOST_TICKS:
                break
        seconds = np.array(own).astype(f"M8[{unit}]").astype("M8[s]").astype(int).tolist()
        return [
            Tick(
                self._per_cent(at),
                _text(at, FORMATS["D" if unit == "h" and not at % DAY else unit]),
            )
            for at in seconds
            if at >= self._first
        ]

    def date(self, event: int) -> str:
        own, steady = self._times[event], np.interp(event, self._numbers, self._places)
        time = own if abs(own - steady) <= SLACK * self._span else steady
        return _text(time, "%d %b %Y" if self._span > 14 * DAY else "%d %b %Y %H:%M")

    def when(self, event: int) -> str:
        return f"{event:,} ({self.date(event)})" if self.is_dated else f"{event:,}"

    def _per_cent(self, place: float) -> float:
        return round(100 * (place - self._first) / self._span, 2)


def _steady(times: Floats) -> Floats | None:
    """Give times that never go back, or None unless these are dates and mostly in order."""
    around = sliding_window_view(np.pad(times, NEIGHBOURS // 2, "reflect"), NEIGHBOURS)
    steady = np.maximum.accumulate(np.sort(around)[:, NEIGHBOURS // 2])
    is_near = np.abs(times - steady) <= SLACK * np.ptp(steady)
    if np.ptp(steady) < MOST_TICKS or is_near.mean() < 1 - MOST_STRAYS:
        return None
    is_count = 0 <= steady[0] < MOST_COUNTED
    return None if is_count else np.maximum.accumulate(np.where(is_near, times, steady))


def _text(seconds: float, form: str) -> str:
    moment = np.datetime64(int(seconds), "s").item()
    text: str = moment.strftime(form) if isinstance(moment, datetime) else ""
    return text.removeprefix("0") if form.startswith("%d") else text
