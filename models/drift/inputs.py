"""A change in a column's mean or spread, which needs no label.

Events are taken in blocks, and a block is judged by how much earlier blocks varied. So a column
with a daily cycle, or one that wanders, is not forever reported.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.models.cusum import add_evidence
from granulo.models.kernel import inlined, kernel

STATISTICS = ("mean", "spread")
BLOCK_EVENTS = 50
LEAST_VALUES = 10  # in a block, for a column to be judged
WARM_UP_BLOCKS = 6
BLOCK_RATE = 0.02
MOST_SURPRISE = 6.0  # deviations, so that one odd block is never enough
ALLOWANCE = 2.0  # deviations in each block that are no evidence
ALARM_EVIDENCE = 7.5
NOISE = 1.5  # the least deviation of a block's statistics, over that of independent values' mean


class InputDetector(NamedTuple):
    """A row per column. The last five also have a column per statistic."""

    earlier: Floats  # the two values before this one
    seen: Ints  # values so far, up to two
    values: Ints  # in this block
    mean: Floats
    squares: Floats
    blocks: Ints  # since the last alarm
    latest: Floats
    usual: Floats
    variance: Floats
    rise: Floats
    fall: Floats

    @classmethod
    def empty(cls) -> "InputDetector":
        earlier, latest, usual, variance, rise, fall = np.zeros((6, 0, 2))
        seen, values, blocks = np.zeros((3, 0), np.int64)
        mean, squares = np.zeros((2, 0))
        return cls(
            earlier, seen, values, mean, squares, blocks, latest, usual, variance, rise, fall
        )

    def restart(self) -> None:
        for array in (self.blocks, self.rise, self.fall):
            array.fill(0)


@inlined
def observe_values(detector: InputDetector, low: Floats, high: Floats) -> None:
    for column in range(len(low)):
        value = (low[column] + high[column]) / 2
        if np.isnan(value):
            continue
        first, second = detector.earlier[column, 0], detector.earlier[column, 1]
        detector.earlier[column, 0], detector.earlier[column, 1] = second, value
        if detector.seen[column] < 2:
            detector.seen[column] += 1
            continue
        # The median of three, in which a single wild value never shows.
        value = max(min(first, second), min(max(first, second), value))
        detector.values[column] += 1
        gap = value - detector.mean[column]
        detector.mean[column] += gap / detector.values[column]
        detector.squares[column] += gap * (value - detector.mean[column])


@kernel
def close_block(detector: InputDetector) -> bool:
    """Returns whether some column has drifted."""
    drifted = False
    for column, values in enumerate(detector.values):
        if values < LEAST_VALUES:
            continue
        detector.latest[column, 0] = detector.mean[column]
        detector.latest[column, 1] = np.sqrt(detector.squares[column] / values)
        detector.blocks[column] += 1
        noise = NOISE * max(detector.usual[column, 1], detector.latest[column, 1]) / np.sqrt(values)
        for statistic in range(len(STATISTICS)):
            drifted |= _judge(detector, column, statistic, noise)
        detector.values[column] = detector.mean[column] = detector.squares[column] = 0
    return drifted


@inlined
def _judge(detector: InputDetector, column: int, statistic: int, noise: float) -> bool:
    at, blocks = (column, statistic), detector.blocks[column]
    gap = detector.latest[at] - detector.usual[at]
    if blocks > WARM_UP_BLOCKS:
        deviation = max(np.sqrt(detector.variance[at]), noise)
        surprise = min(max(gap / deviation, -MOST_SURPRISE), MOST_SURPRISE) if gap else 0.0
        detector.rise[at] = add_evidence(detector.rise[at], surprise - ALLOWANCE)
        detector.fall[at] = add_evidence(detector.fall[at], -surprise - ALLOWANCE)
        # What may be the start of a drift is learned only in part, or it would hide the rest.
        gap = min(max(surprise, -ALLOWANCE - 1), ALLOWANCE + 1) * deviation
    rate = max(1 / blocks, BLOCK_RATE)
    detector.usual[at] += rate * gap
    detector.variance[at] = (1 - rate) * (detector.variance[at] + rate * gap * gap)
    return bool(max(detector.rise[at], detector.fall[at]) > ALARM_EVIDENCE)
