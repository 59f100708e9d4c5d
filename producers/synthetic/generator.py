"""What the generators share."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import count
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from granulo.pipeline.inputs.events import Event, list_names
from granulo.producers.source import Row

BLOCK_EVENTS = 200  # always drawn whole, so that a longer run starts with a shorter one

Noise = Annotated[float, Field(ge=0, le=0.5)]  # the share of labels that are wrong
Events = Annotated[int, Field(ge=1, le=10**15)]
Steps = NDArray[np.int64]
Block = tuple[NDArray[np.float64], NDArray[np.int64]]  # a row of features, and a class, per step


class Generator(BaseModel):
    """An endless stream. Its fields are the parameters that a user can set."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: NonNegativeInt = 0

    @abstractmethod
    def draw(self, random: np.random.Generator, steps: Steps) -> Block:
        """The events at these steps, which count from 1."""

    def changes(self) -> Iterator[int]:
        """The first event of each change, where the stream has such points."""
        return iter(())

    def fixed_random(self, purpose: int = 0) -> np.random.Generator:
        """For what must be the same in every block."""
        return np.random.default_rng([self.seed, 1, purpose])

    def blocks(self) -> Iterator[Block]:
        random = np.random.default_rng(self.seed)
        for start in count(1, BLOCK_EVENTS):
            yield self.draw(random, np.arange(start, start + BLOCK_EVENTS))

    def rows(self) -> Iterator[Row]:
        numbers = count(1)
        for features, classes in self.blocks():
            names = list_names(features.shape[1])
            for values, label in zip(features.round(5).tolist(), classes.tolist(), strict=True):
                number = next(numbers)
                yield Row(number, Event(names, values, str(number), f"C{label + 1}"))
