"""The geometry of a line chart. The template draws it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from granulo.models.arrays import Flags, Floats

POINTS = 120
MOST_STEPS = 6  # between an axis's ticks
LEAST_SCORED = 25  # behind each point, on average
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 960, 52, 24, 16, 26
SQUARE_HEIGHT = 300

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    x_range: Point
    y_range: Point
    height: int
    width: int = WIDTH

    @classmethod
    def around(cls, x_range: Point, low: float, high: float, height: int) -> "Chart":
        ticks = _ticks(low, high)
        return cls(x_range, (ticks[0], ticks[-1]), height)

    @classmethod
    def square(cls, most: float) -> "Chart":
        """Half as wide as the page, and from 0 on both axes."""
        ends = 0.0, _ticks(0, most)[-1]
        return cls(ends, ends, SQUARE_HEIGHT, WIDTH // 2)

    def x(self, value: float) -> float:
        return round(float(np.interp(value, self.x_range, (LEFT, self.width - RIGHT))), 1)

    def y(self, value: float) -> float:
        return round(float(np.interp(value, self.y_range, (self.height - BOTTOM, TOP))), 1)

    def line(self, points: Iterable[Point]) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in points)

    @property
    def x_ticks(self) -> list[float]:
        low, high = self.x_range
        return [tick for tick in _ticks(low, high) if low <= tick <= high]

    @property
    def y_ticks(self) -> list[float]:
        return _ticks(*self.y_range)


def accuracy_curve(scored: Flags, right: Flags | Floats) -> list[Point]:
    """Per cent, in consecutive windows, each placed at its middle."""
    windows = int(np.clip(scored.sum() // LEAST_SCORED, 2, POINTS))
    edges = np.unique(np.linspace(0, len(scored), windows + 1).astype(int))
    return [
        ((start + end) / 2, 100 * right[start:end].sum() / count)
        for start, end in pairwise(edges)
        if (count := scored[start:end].sum())
    ]


def _ticks(low: float, high: float) -> list[float]:
    """Give whole, round numbers that cover the range in about six steps."""
    high = max(high, low + 1)
    unit = 10 ** max(math.floor(math.log10((high - low) / MOST_STEPS)), 0)
    step = next(unit * n for n in (1, 2, 5, 10, 20) if unit * n * MOST_STEPS >= high - low)
    return [float(step * n) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
