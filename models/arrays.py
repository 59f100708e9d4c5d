"""What goes into a model and what comes out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]  # with named fields

# Classes are numbered from 0, in order of appearance. In place of one, a label can be:
UNLABELLED = -1  # none will come: learn from the event without it, if you can
WITHHELD = -2  # it may come later: predict, and change nothing

NONE = -1  # no class, or no granule
ABSENT = -2  # in place of a prediction: the model was added after the event came
NO_CORRECTIONS: Ints = np.empty(0, np.int64)  # in place of a NONE for every row


class Batch(NamedTuple):
    """Events in order, a row each, in the user's units.

    A value is the interval `[low, high]`: a number has both the same, and a missing one NaN.
    """

    low: Floats
    high: Floats
    labels: Ints
    classes: int  # every label is below this
    replaced: Ints = NO_CORRECTIONS  # the label that each was learned with before, or NONE


class Columns(NamedTuple):
    """Columns that start afresh: new ones at the end, or old ones given to another category."""

    indices: Ints
    indicator: Flags  # 1 or 0 for "is this category", and so 0 in all that came before
    feature: Ints  # that each comes from, as the index of that feature's first column
    derived: Flags  # worked out from that feature, and not sent by the user
    former: Ints  # the feature as it first was, where it has since changed its type; or NONE

    @classmethod
    def numbers(cls, indices: Ints) -> "Columns":
        """Plain ones, each a feature of its own."""
        neither = np.zeros(len(indices), np.bool_)
        return cls(indices, neither, indices, neither, np.full(len(indices), NONE))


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
    """On a number's column, or on all the columns of one feature's categories."""

    column: int  # the first of them
    takes_missing: bool
    # Of a number: the least and the most that met it, between the nearest that didn't or infinity.
    seen: tuple[float, float, float, float] | None = None
    categories: tuple[int, ...] = ()  # the columns of those that meet it, and of those that don't
    excluded: tuple[int, ...] = ()
    takes_others: bool = False  # categories that have no column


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
