"""eGNN on the paper's Gaussians: 200 events, and 200 more after a change."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import UNLABELLED, WITHHELD, Floats, Ints
from granulo.producers.synthetic.gaussians import CENTRES, NewClass, RotatingGaussians
from granulo.producers.synthetic.generator import BLOCK_EVENTS, Generator
from granulo.reproduce.published import Published

SPAN = 10  # the paper's plots run from 0 to 10
SCORED = 200  # the last events of a run


class Problem(NamedTuple):
    name: str
    generator: Callable[..., Generator]
    events: int
    classes: int


BEFORE = Problem("Before the change", RotatingGaussians, 200, 2)
STATIONARY = Problem("Stationary", partial(RotatingGaussians, change_at=400), 400, 2)
ROTATION = Problem("Rotation", RotatingGaussians, 400, 2)
NEW_CLASS = Problem("New class", NewClass, 400, 3)


class Run(NamedTuple):
    egnn: Published
    values: Floats  # of the scored events
    labels: Ints
    prequential: float  # each event predicted before it is learned

    def reclassified(self) -> float:
        """Return the accuracy of the final model, which has learned these very events."""
        return float(np.mean(self.egnn.predict(self.values) == self.labels))


def run(
    problem: Problem, seed: int, hidden: float = 0, discard: bool = False, **settings: Any
) -> Run:
    """`hidden` is the share of labels that eGNN doesn't get; it gets the first of each class."""
    blocks = islice(problem.generator(seed=seed).draws(), problem.events // BLOCK_EVENTS)
    values, labels = map(np.concatenate, zip(*blocks, strict=True))
    is_hidden = np.random.default_rng([seed, 1]).random(len(labels)) < hidden
    is_hidden[np.unique(labels, return_index=True)[1]] = False
    shown = np.where(is_hidden, WITHHELD if discard else UNLABELLED, labels)

    egnn = Published("egnn", SPAN, **settings).start(2, problem.classes)
    right = egnn.process(values, shown).label == labels
    return Run(egnn, values[-SCORED:], labels[-SCORED:], right[-SCORED:].mean())


def grid(steps: int) -> Floats:
    """Return points that cover the plot, row by row from the bottom."""
    ticks = np.linspace(0, SPAN, steps)
    return np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)


def bayes_rate(problem: Problem) -> float:
    """Return the best accuracy that can be expected on unseen events. Turning doesn't change it."""
    points = grid(1001) @ np.array([1, 1j])
    distances = np.abs(points[:, None] - CENTRES[: problem.classes]) / NewClass().deviation
    densities = np.exp(-(distances**2) / 2)
    return float(densities.max(axis=1).sum() / densities.sum())
