"""A change in a column's mean or spread, which needs no label.

Events are taken in blocks, and a block is judged by how much earlier blocks varied. So a column
with a daily cycle, or one that wanders, is not forever reported.
"""

from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Ints
from models.kernel import inlined, kernel

STATISTICS = ("mean", "spread")
BLOCK_EVENTS = 50
LEAST_VALUES = 10  # in a block, for a column to be judged
WARM_UP_BLOCKS = 6
BLOCK_RATE = 0.02
MOST_SURPRISE = 6.0  # deviations, so that one odd block is never enough
ALLOWANCE = 2.0  # deviations in each block that are no evidence
ALARM_EVIDENCE = 7.5
NOISE = 1.5  # the least deviation of a block's statistics, over that of independent values' mean


class InputWatch(NamedTuple):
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
    def empty(cls) -> "InputWatch":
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
def observe_values(watch: InputWatch, low: Floats, high: Floats) -> None:
    for column in range(len(low)):
        value = (low[column] + high[column]) / 2
        if np.isnan(value):
            continue
        first, second = watch.earlier[column, 0], watch.earlier[column, 1]
        watch.earlier[column, 0], watch.earlier[column, 1] = second, value
        if watch.seen[column] < 2:
            watch.seen[column] += 1
            continue
        # The median of three, in which a single wild value never shows.
        value = max(min(first, second), min(max(first, second), value))
        watch.values[column] += 1
        gap = value - watch.mean[column]
        watch.mean[column] += gap / watch.values[column]
        watch.squares[column] += gap * (value - watch.mean[column])


@kernel
def close_block(watch: InputWatch) -> bool:
    """Returns whether some column has drifted."""
    drifted = False
    for column, values in enumerate(watch.values):
        if values < LEAST_VALUES:
            continue
        watch.latest[column, 0] = watch.mean[column]
        watch.latest[column, 1] = np.sqrt(watch.squares[column] / values)
        watch.blocks[column] += 1
        noise = NOISE * max(watch.usual[column, 1], watch.latest[column, 1]) / np.sqrt(values)
        for statistic in range(len(STATISTICS)):
            drifted |= _judge(watch, column, statistic, noise)
        watch.values[column] = watch.mean[column] = watch.squares[column] = 0
    return drifted


@inlined
def _judge(watch: InputWatch, column: int, statistic: int, noise: float) -> bool:
    at, blocks = (column, statistic), watch.blocks[column]
    gap = watch.latest[at] - watch.usual[at]
    if blocks > WARM_UP_BLOCKS:
        deviation = max(np.sqrt(watch.variance[at]), noise)
        surprise = min(max(gap / deviation, -MOST_SURPRISE), MOST_SURPRISE) if gap else 0.0
        watch.rise[at] = max(watch.rise[at] + surprise - ALLOWANCE, 0.0)
        watch.fall[at] = max(watch.fall[at] - surprise - ALLOWANCE, 0.0)
        # What may be the start of a drift is learned only in part, or it would hide the rest.
        gap = min(max(surprise, -ALLOWANCE - 1), ALLOWANCE + 1) * deviation
    rate = max(1 / blocks, BLOCK_RATE)
    watch.usual[at] += rate * gap
    watch.variance[at] = (1 - rate) * (watch.variance[at] + rate * gap * gap)
    return bool(max(watch.rise[at], watch.fall[at]) > ALARM_EVIDENCE)
