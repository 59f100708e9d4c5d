"""The voters that see each class whole: a slow and a fast softmax regression, and its centre.

They work on standardized values. Granules need many events to trace a smooth boundary through
many columns; these need few. One more vote is for the classes that the event's values usually have,
which needs nothing to be learned of each class, however many there are.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import softmax
from granulo.models.arrays import Columns, Floats, Ints
from granulo.models.ensemble.granular.neighbours import LEAST_DISTANCE
from granulo.models.ensemble.granular.standardizer import MOST_GAP, Point
from granulo.models.runtime.kernel import inlined
from granulo.models.state import padded

SLOW, FAST, CENTRE, USUAL = range(4)  # rows of votes
CLASS_VOTES = 4
SLOW_RATE, FAST_RATE = 0.05, 0.5
LEAST_ERROR = 1e-3  # a smaller one isn't worth a pass over the columns
BEND_RATE = 0.5  # as a share of the slow rate
CENTRE_RATE = 0.02
USUAL_VOTE = 4.0  # for a class that a value always has


class Classes(NamedTuple):
    """A row for each class."""

    slow: Floats  # the slow regression's weights by column
    bend: Floats  # its weights on sizes, which tell a column's middle from its ends
    fast: Floats
    centre: Floats
    bias: Floats  # slow and fast
    events: Ints

    @classmethod
    def empty(cls) -> "Classes":
        slow, bend, fast, centre = np.empty((4, 0, 0))
        return cls(slow, bend, fast, centre, np.empty((0, 2)), np.empty(0, np.int64))

    def with_classes(self, classes: int) -> "Classes":
        return Classes(*(padded(array, classes) for array in self))

    def with_columns(self, columns: Columns) -> "Classes":
        width = int(columns.indices.max()) + 1
        slow, bend, fast, centre = (padded(plane, width, axis=1) for plane in self[:4])
        for plane in (slow, bend, fast, centre):
            plane[:, columns.indices] = 0
        return Classes(slow, bend, fast, centre, self.bias, self.events)

    def first(self, classes: int) -> "Classes":
        return Classes._make(array[:classes] for array in self)


@inlined
def vote_by_class(classes: Classes, known: int, point: Point, votes: Floats) -> None:
    least = np.inf
    for label in range(known):
        slow, fast, distance = classes.bias[label, SLOW], classes.bias[label, FAST], LEAST_DISTANCE
        for column in point.counted[: point.how_many[0]]:
            value, size = point.standard[column], point.size[column]
            slow += classes.slow[label, column] * value + classes.bend[label, column] * size
            fast += classes.fast[label, column] * value
            gap = min(abs(value - classes.centre[label, column]), MOST_GAP)
            distance += gap * gap
        if classes.events[label] == 0:
            slow, fast, distance = -np.inf, -np.inf, np.inf
        votes[SLOW, label], votes[FAST, label], votes[CENTRE, label] = slow, fast, distance
        least = min(least, distance)
    softmax(votes[SLOW], known)
    softmax(votes[FAST], known)
    for label in range(known):
        votes[CENTRE, label] = 2 * least / votes[CENTRE, label]


@inlined
def vote_for_usual(columns: Ints, values: Floats, votes: Floats) -> None:
    """Each of these columns names a class, and the next has its rate."""
    votes[:] = 0.0
    for column in columns:
        if 0 <= values[column] < len(votes) and values[column + 1] > 0:
            votes[int(values[column])] += USUAL_VOTE * values[column + 1]


@inlined
def learn_class(classes: Classes, known: int, point: Point, votes: Floats, label: int) -> None:
    standard = point.standard
    classes.events[label] += 1
    rate, length = max(1 / classes.events[label], CENTRE_RATE), 1.0
    for column in range(len(standard)):
        classes.centre[label, column] += rate * (standard[column] - classes.centre[label, column])
    for column in range(len(standard)):
        length += standard[column] ** 2
    length = np.sqrt(length)

    for other in range(known):
        error = (other == label) - votes[SLOW, other]
        if abs(error) > LEAST_ERROR:
            step = SLOW_RATE * error / length
            classes.bias[other, SLOW] += step
            _add(classes.slow[other], step, standard)
            _add(classes.bend[other], BEND_RATE * step, point.size)
        error = (other == label) - votes[FAST, other]
        if abs(error) > LEAST_ERROR:
            step = FAST_RATE * error / length
            classes.bias[other, FAST] += step
            _add(classes.fast[other], step, standard)


@inlined
def forget_regressions(classes: Classes) -> None:
    for plane in (classes.slow, classes.bend, classes.fast, classes.bias):
        plane[:] = 0.0


@inlined
def _add(weights: Floats, factor: float, values: Floats) -> None:
    for column in range(len(weights)):
        weights[column] += factor * values[column]
