"""What the generators share."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import count, islice
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from granulo.models.arrays import Floats
from granulo.producers.blocks import Block, Blocks, rows_in_block
from granulo.producers.packed import Packed, maps

BLOCK_EVENTS = 200  # always drawn whole, so that a longer run starts with a shorter one

Noise = Annotated[float, Field(ge=0, le=0.5)]  # the share of labels that are wrong
Events = Annotated[int, Field(ge=1, le=10**15)]
Steps = NDArray[np.int64]
Draw = tuple[Floats, Steps]  # a row of features, and a class, per step
KnownChange = tuple[int, float]  # its first event, and for how many more it goes on


class Generator(BaseModel):
    """An endless stream. Its fields are the parameters that a user can set."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: NonNegativeInt = 0

    @abstractmethod
    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        """The events at these steps, which count from 1."""

    @abstractmethod
    def changes(self) -> Iterator[KnownChange]:
        """In order."""

    def fixed_random(self, purpose: int = 0) -> np.random.Generator:
        """For what must be the same in every block."""
        return np.random.default_rng([self.seed, 1, purpose])

    def draws(self) -> Iterator[Draw]:
        random = np.random.default_rng(self.seed)
        for start in count(1, BLOCK_EVENTS):
            yield self.draw(random, np.arange(start, start + BLOCK_EVENTS))

    def blocks(self) -> Blocks:
        draws, start = self.draws(), 1
        for first in draws:
            # They start small, as a short run would otherwise draw many that it doesn't need.
            more = min(start, rows_in_block(first[0].shape[1])) // BLOCK_EVENTS
            features, classes = map(np.concatenate, zip(first, *islice(draws, more), strict=True))
            numbers = np.arange(start, start := start + len(classes))
            yield Block.of(numbers, id=Packed.numerals(numbers), **self.parts(features, classes))

    def parts(self, features: Floats, classes: Steps) -> dict[str, Any]:
        """Pack what has been drawn, as columns of a `Block`."""
        names = [f"x{n + 1}" for n in range(features.shape[1])]
        return {
            "features": maps(names, Packed.numbers(features.round(5).T)),
            "label": Packed.numerals(classes + 1, b"C"),
        }


class Periodic(Generator):
    """Its concept changes after each period."""

    period: Events = 2500  # events of each concept

    def changes(self) -> Iterator[KnownChange]:
        return ((event, 0) for event in count(self.period + 1, self.period))

    def eras(self, steps: Steps) -> Steps:
        return (steps - 1) // self.period
