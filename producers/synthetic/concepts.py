"""Streams that pass from one fixed concept to the next."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from granulo.producers.synthetic.generator import Draw, Events, KnownChange, Noise, Periodic, Steps

SEA_THRESHOLDS = np.array([8, 9, 7, 9.5])
BLOBS, FEATURES, CLASSES, DEVIATION = 12, 4, 3, 0.07


class Sea(Periodic):
    """Street and Kim (2001): x1 + x2 against a threshold that jumps; x3 is noise."""

    noise: Noise = 0.1

    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        features = random.uniform(0, 10, (len(steps), 3))
        threshold = SEA_THRESHOLDS[self.eras(steps) % len(SEA_THRESHOLDS)]
        is_flipped = random.random(len(steps)) < self.noise
        return features, ((features[:, :2].sum(axis=1) > threshold) ^ is_flipped).astype(np.int64)


class _Blobs(Periodic):
    """The blobs never move, so only the labels show a change. A concept gives each its class."""

    @abstractmethod
    def concepts(self, random: np.random.Generator, steps: Steps) -> Steps: ...

    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        centres = self.fixed_random().random((BLOBS, FEATURES))
        blobs, concepts = random.integers(BLOBS, size=len(steps)), self.concepts(random, steps)
        classes = np.empty_like(blobs)
        for concept in np.unique(concepts):
            class_of_blob = self.fixed_random(1 + concept).permutation(BLOBS) % CLASSES
            classes[concepts == concept] = class_of_blob[blobs[concepts == concept]]
        return random.normal(centres[blobs], DEVIATION), classes


class Abrupt(_Blobs):
    """Gaussian blobs whose classes are dealt afresh after each period."""

    def concepts(self, random: np.random.Generator, steps: Steps) -> Steps:
        return self.eras(steps)


class Gradual(_Blobs):
    """The same, but the new concept takes over by degrees."""

    width: Events = 1000  # events that the change takes

    def changes(self) -> Iterator[KnownChange]:
        return ((event, self.width - 1) for event, _ in super().changes())

    def concepts(self, random: np.random.Generator, steps: Steps) -> Steps:
        # Each event follows the concept of a little earlier, so the mix shifts evenly.
        return np.maximum(self.eras(steps - random.integers(self.width, size=len(steps))), 0)


class Recurring(_Blobs):
    """The same, abruptly, but a few concepts take turns."""

    cycle: int = Field(default=2, ge=2, le=10**6)  # concepts

    def concepts(self, random: np.random.Generator, steps: Steps) -> Steps:
        return self.eras(steps) % self.cycle
