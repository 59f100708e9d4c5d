"""Outliers planted among the events."""

import math
from collections import defaultdict
from itertools import count
from random import Random
from typing import Any

from granulo.pipeline.inputs.events import Event
from granulo.producers.disturbances.events import each
from granulo.producers.source import Row, Rows

OUTLIER_DEVIATIONS = (5, 8)  # beyond the √n at which events with n features usually lie
WARM_UP_EVENTS = 50  # before the features' deviations mean anything


class _Moments:
    def __init__(self) -> None:
        self.count, self.mean, self._squares = 0, 0.0, 0.0

    def add(self, value: float) -> None:
        self.count += 1
        gap = value - self.mean
        self.mean += gap / self.count
        self._squares += gap * (value - self.mean)

    @property
    def deviation(self) -> float:
        return math.sqrt(self._squares / self.count)


def plant_outliers(rows: Rows, share: float, chance: Random) -> Rows:
    """Move a share of the events, in a random direction, to far beyond the usual distance."""
    moments: defaultdict[str, _Moments] = defaultdict(_Moments)
    seen = count()

    def step(row: Row, event: Event) -> list[Row]:
        features = event.features.items()
        numbers: dict[str, Any] = {name: v for name, v in features if type(v) in (int, float)}
        for name, value in numbers.items():
            moments[name].add(value)
        if next(seen) >= WARM_UP_EVENTS and numbers and chance.random() < share:
            direction = {name: chance.gauss(0, 1) for name in sorted(numbers)}
            deviations = math.sqrt(len(numbers)) + chance.uniform(*OUTLIER_DEVIATIONS)
            reach = deviations / math.hypot(*direction.values())
            event.change(
                {
                    n: moments[n].mean + reach * part * moments[n].deviation
                    for n, part in direction.items()
                }
            )
        return [row]

    return each(rows, (Event,), step)
