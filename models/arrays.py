"""What goes into a model and what comes out."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]  # with named fields
Struct = Any  # one of those, whose fields a kernel reads as attributes

CELL = np.dtype([("column", "<u2"), ("value", "<f8")])  # of an event's row

# Classes are numbered from 0, in order of appearance. In place of one, a label can be:
UNLABELLED = -1  # none will come: learn from the event without it, if you can
WITHHELD = -2  # it may come later: predict, and change nothing

NONE = -1  # no class, or no granule
ABSENT = -2  # in place of a prediction: the model was added after the event came
NO_CORRECTIONS: Ints = np.empty(0, np.int64)  # in place of a NONE for every row


class Batch(NamedTuple):
    """Events in order, a row each, in the user's units.

    A value is the interval `[low, high]`: a number has both the same, and a missing one NaN.
    A category is the number of its slot, or NONE if it has none.
    """

    low: Floats
    high: Floats
    labels: Ints
    classes: int  # every label is below this
    replaced: Ints = NO_CORRECTIONS  # the label that each was learned with before, or NONE


class Columns(NamedTuple):
    """Columns that start afresh: new ones at the end, or indicators given to another category.

    A forecaster reads a category as one column. The other learners get an indicator for each slot.
    """

    indices: Ints
    indicator: Flags  # 1 or 0 for "is this category", and so 0 in all that came before
    is_category: Flags  # a derived one's slots are the classes, and the next column is its rate
    feature: Ints  # the column that each is derived from, or else its own
    derived: Flags  # worked out, and not sent by the user
    former: Ints  # the feature as it first was, where it has since changed its type; or NONE
    is_candidate: Flags  # a derived one that a learner is to use only once it has earned its place
    is_text: Flags  # it is missing in a batch's arrays, and a forecaster is given its words

    @classmethod
    def numbers(cls, indices: Ints) -> "Columns":
        """Plain ones, each a feature of its own."""
        neither = np.zeros(len(indices), np.bool_)
        former = np.full(len(indices), NONE)
        return cls(indices, neither, neither, indices, neither, former, neither, neither)


class Decisions(NamedTuple):
    """What a learner made of each event before it saw the label."""

    label: Ints
    granule: Ints  # id of the deciding granule
    probability: Floats  # of that label; NaN from a learner that has none

    @classmethod
    def blank(cls, events: int) -> "Decisions":
        decisions = cls(np.empty(events, np.int64), np.empty(events, np.int64), np.empty(events))
        for array, nothing in zip(decisions, (NONE, NONE, np.nan), strict=True):
            array.fill(nothing)  # several times quicker than np.full
        return decisions

    def withhold(self, rows: Flags) -> None:
        if rows.any():
            self.label[rows], self.granule[rows], self.probability[rows] = NONE, NONE, np.nan


class Condition(NamedTuple):
    """What a measured rule asks of one column."""

    column: int
    takes_missing: bool
    # Of a number: the least and the most that met it, between the nearest that didn't or infinity.
    seen: tuple[float, float, float, float] | None = None
    categories: tuple[int, ...] = ()  # the slots of those that meet it, and of those that don't
    excluded: tuple[int, ...] = ()
    takes_others: bool = False  # categories that have no slot


class MeasuredRule(NamedTuple):
    label: int
    granules: list[int]  # that come down to it
    conditions: list[Condition]
    strength: float
    precision: float
    coverage: float  # the share of all events that meet the conditions
    recall: float
    events: int  # that its precision was measured on


class Rule(NamedTuple):
    """A granule as a trapezoid per column, in the user's units; NaN where it says nothing."""

    granule: int
    label: int
    strength: float  # comparable only within a model
    support_low: Floats
    core_low: Floats
    core_high: Floats
    support_high: Floats
    categories: Mapping[int, list[int]]  # by column: the slots that it takes

    @classmethod
    def of(cls, granule: int, label: int, strength: float, corners: Iterable[Floats]) -> "Rule":
        return cls._make((granule, label, strength, *(corner.copy() for corner in corners), {}))
