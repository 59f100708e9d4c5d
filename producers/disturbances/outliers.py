"""Outliers planted among the events."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import count
from random import Random
from typing import Any

from granulo.producers.blocks import Blocks
from granulo.producers.packed import Packed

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


def plant_outliers(blocks: Blocks, share: float, chance: Random) -> Blocks:
    """Move a share of the events, in a random direction, to far beyond the usual distance."""
    moments: defaultdict[str, _Moments] = defaultdict(_Moments)
    seen = count()

    def moved(features: dict[str, Any]) -> dict[str, Any]:
        numbers = {name: v for name, v in features.items() if type(v) in (int, float)}
        for name, value in numbers.items():
            moments[name].add(value)
        if next(seen) >= WARM_UP_EVENTS and numbers and chance.random() < share:
            direction = {name: chance.gauss(0, 1) for name in sorted(numbers)}
            deviations = math.sqrt(len(numbers)) + chance.uniform(*OUTLIER_DEVIATIONS)
            reach = deviations / math.hypot(*direction.values())
            for name, part in direction.items():
                features[name] = moments[name].mean + reach * part * moments[name].deviation
        return features

    for block in blocks:
        rows = (None if row is None else moved(row) for row in block.features.tolist())
        yield replace(block, features=Packed.of(rows))
