"""The two experiments of Leite, Costa and Gomide (2010), whose runs are the first 400 events."""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field, PositiveFloat

from granulo.producers.synthetic.generator import Draw, Events, Generator, KnownChange, Steps

PIVOT = 5 + 5j
CENTRES = np.array([4 + 4j, 6 + 6j, 7 + 3j])


class _Gaussians(Generator):
    deviation: PositiveFloat = 0.8
    change_at: int = Field(default=200, ge=0, le=10**15)

    def scatter(self, random: np.random.Generator, centres: np.ndarray) -> np.ndarray:
        return random.normal(np.column_stack([centres.real, centres.imag]), self.deviation)


class RotatingGaussians(_Gaussians):
    """Two Gaussian classes that start to turn about the point between them."""

    quarter_turn: Events = 200

    def changes(self) -> Iterator[KnownChange]:
        yield self.change_at + 1, math.inf

    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        classes = random.integers(2, size=len(steps))
        angle = np.pi / 2 * np.maximum(steps - self.change_at, 0) / self.quarter_turn
        centres = PIVOT + (CENTRES[classes] - PIVOT) * np.exp(1j * angle)
        return self.scatter(random, centres), classes


class NewClass(_Gaussians):
    """Two Gaussian classes, joined by a third."""

    def changes(self) -> Iterator[KnownChange]:
        yield self.change_at + 1, 0

    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        classes = random.integers(np.where(steps > self.change_at, 3, 2))
        return self.scatter(random, CENTRES[classes]), classes
