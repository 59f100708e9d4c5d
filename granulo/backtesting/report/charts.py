"""The geometry of a line chart, in per cent of its width and height. The template draws it."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

POINTS = 120
MOST_STEPS = 6  # between an axis's ticks
GREY = "#8893a1"

Point = tuple[float, float]


class Tick(NamedTuple):
    at: float
    text: str


class Line(NamedTuple):
    points: list[Point]
    colour: str = GREY
    dashes: str = ""


class Chart(NamedTuple):
    """A line's points are from the left and from the top."""

    title: str
    lines: list[Line]
    x_ticks: list[Tick]
    y_ticks: list[Tick]

    @classmethod
    def of(
        cls,
        title: str,
        lines: list[Line],
        x: tuple[Callable[[float], float], list[Tick]],
        y_range: Point,
        y_text: Callable[[float], str] = "{:g}%".format,
    ) -> "Chart":
        """`x` has the place of a value along that axis, and its ticks."""
        ticks = round_numbers(*y_range)

        def y(value: float) -> float:
            return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

        placed = [own._replace(points=[(x[0](a), y(b)) for a, b in own.points]) for own in lines]
        return cls(title, placed, x[1], [Tick(y(tick), y_text(tick)) for tick in ticks])

    @classmethod
    def square(cls, title: str, lines: list[Line], most: float) -> "Chart":
        """With per cent from 0 on both axes."""
        ticks = round_numbers(0, most)

        def x(value: float) -> float:
            return round(100 * value / ticks[-1], 2)

        return cls.of(title, lines, (x, [Tick(x(t), f"{t:g}%") for t in ticks]), (0, most))


def heights(lines: Iterable[Line]) -> list[float]:
    return [y for line in lines for _, y in line.points]


def round_numbers(low: float, high: float) -> list[float]:
    """Give whole ones that cover the range in about six steps."""
    high = max(high, low + 1)
    unit = 10 ** max(math.floor(math.log10((high - low) / MOST_STEPS)), 0)
    step = next(unit * n for n in (1, 2, 5, 10, 20) if unit * n * MOST_STEPS >= high - low)
    return [float(step * n) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
