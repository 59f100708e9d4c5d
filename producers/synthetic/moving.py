"""Streams whose concept never stands still."""

import math
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from granulo.producers.synthetic.generator import Draw, Events, Generator, KnownChange, Noise, Steps

Size = Annotated[int, Field(ge=2, le=2000)]


class RotatingHyperplane(Generator):
    """A plane through the middle of the unit cube, which turns evenly."""

    features: Size = 10
    quarter_turn: Events = 5000
    noise: Noise = 0.05

    def changes(self) -> Iterator[KnownChange]:
        yield 1, math.inf

    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        axes, _ = np.linalg.qr(self.fixed_random().normal(size=(self.features, 2)))
        angle = np.pi / 2 * steps / self.quarter_turn
        normals = np.column_stack([np.cos(angle), np.sin(angle)]) @ axes.T
        values = random.random((len(steps), self.features))
        is_flipped = random.random(len(steps)) < self.noise
        return values, ((((values - 0.5) * normals).sum(axis=1) > 0) ^ is_flipped).astype(np.int64)


class MovingRbf(Generator):
    """Gaussian blobs that bounce about in the unit cube."""

    features: Size = 10
    blobs: Size = 50
    classes: Size = 5
    speed: NonNegativeFloat = 0.001  # for each event

    def changes(self) -> Iterator[KnownChange]:
        if self.speed:
            yield 1, math.inf

    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        fixed = self.fixed_random()
        starts = fixed.random((self.blobs, self.features))
        headings = fixed.normal(size=starts.shape)
        headings /= np.linalg.norm(headings, axis=1, keepdims=True)
        deviations = fixed.uniform(0.05, 0.2, (self.blobs, 1))

        blobs = random.integers(self.blobs, size=len(steps))
        unfolded = starts[blobs] + self.speed * steps[:, None] * headings[blobs]
        centres = 1 - np.abs(unfolded % 2 - 1)
        return random.normal(centres, deviations[blobs]), blobs % self.classes
