"""Changes made to a source on purpose, to see how the models cope."""

import math
import random
from collections import defaultdict

from producers.source import Event, Row, Rows

OUTLIER_DEVIATIONS = (6, 9)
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


def plant_outliers(rows: Rows, share: float, chance: random.Random) -> Rows:
    """Move a share of the events far from the data's mean, in a random direction."""
    moments: defaultdict[str, _Moments] = defaultdict(_Moments)
    for seen, row in enumerate(rows):
        if isinstance(row, Row) and isinstance(row.event, dict):
            numbers = _numbers(row.event)
            for name, value in numbers.items():
                moments[name].add(value)
            if numbers and seen >= WARM_UP_EVENTS and chance.random() < share:
                direction = {name: chance.gauss(0, 1) for name in numbers}
                reach = chance.uniform(*OUTLIER_DEVIATIONS) / math.hypot(*direction.values())
                for name, step in direction.items():
                    usual = moments[name]
                    row.event["features"][name] = usual.mean + reach * step * usual.deviation
        yield row


def _numbers(event: Event) -> dict[str, float]:
    return {k: v for k, v in event["features"].items() if type(v) in (int, float)}
