"""A change in a number's mean or spread, or in a category's share, which needs no label.

Events are taken in blocks, and `levels` judges each block's statistics. Large values are compressed
by a logarithm, so that heavy tails count for little.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import log
from granulo.models.arrays import NONE, Flags, Floats, Records
from granulo.models.drift.levels import (
    ALARM_EVIDENCE,
    BEGUN_EVIDENCE,
    BLOCK_RATE,
    RANGES,
    WARM_UP_BLOCKS,
    Bounds,
    Level,
    Range,
    judge,
    start,
    width,
)
from granulo.models.drift.signals import Signals, signal_of
from granulo.models.runtime.kernel import inlined, kernel, layout_of

STATISTICS = ("mean", "spread")
BLOCK_EVENTS = 64
LEAST_VALUES = 16  # for a block to be judged; a rare feature's take several blocks
SETTLING_BLOCKS = 3  # within the range, before a column that has moved is judged again
# The least margins around a range:
DEVIATIONS, SPREAD_DEVIATIONS = 0.4, 0.32  # of the values within a block
LEAST_STEP = 0.01  # for a number that is constant for a while: about 1% of it
MOST_CONSTANT = 0.1  # with more such blocks it moves in jumps, and no level is far
LEAST_SHARE_CHANGE = 0.15  # for a category
PLAIN, COMPRESSED = range(2)


@dataclass
class Signal:
    earlier: float = 0.0  # these two are the values before this one
    last: float = 0.0
    seen: int = 0  # values so far, up to two
    values: int = 0  # in this block
    unit: float = 0.0  # beyond which values are compressed; 0 until one is not 0
    blocks: int = 0
    settling: int = 0  # blocks to go
    deviation: float = 0.0
    constant: float = 0.0  # the share of blocks that have one value
    was_absent: bool = False  # it is a category that came after its feature's first blocks


@dataclass
class Sums:
    """A block's. They are of gaps from its first value, so that they keep their precision."""

    first: float = 0.0
    gaps: float = 0.0
    squares: float = 0.0


class InputDetector(NamedTuple):
    """It has a row for each signal."""

    columns: Records
    sums: Records  # of the plain values, and of the compressed
    levels: Records  # by statistic
    ranges: Records  # two for each of those

    @classmethod
    def empty(cls) -> "InputDetector":
        sums, levels = (np.zeros((0, 2), layout_of(kind)) for kind in (Sums, Level))
        return cls(
            np.zeros(0, layout_of(Signal)), sums, levels, np.zeros((0, 2, 2), layout_of(Range))
        )

    def settle(self) -> None:
        """After an alarm, which also speaks for the columns that have only begun to move."""
        has_begun = (self.levels["evidence"] > BEGUN_EVIDENCE).any(axis=1)
        self.columns["settling"][has_begun] = SETTLING_BLOCKS
        self.levels["alarms"] += self.levels["evidence"] > ALARM_EVIDENCE

    def start_period(self) -> None:
        """Forget the levels that the last one didn't have."""
        ranges, had_blocks = self.ranges, self.ranges["recent_low"] <= self.ranges["recent_high"]
        ranges["blocks"][~had_blocks & (np.arange(2) != self.levels["current"][..., None])] = 0
        for end, nothing in (("low", np.inf), ("high", -np.inf)):
            np.copyto(ranges[end], ranges[f"recent_{end}"], where=had_blocks)
            ranges[f"recent_{end}"] = nothing
        self.levels["alarms"] = 0


@inlined
def observe_values(
    detector: InputDetector, signals: Signals, values: Floats, slots: Floats, is_late: bool
) -> None:
    for sent in signals.sent:
        value, index = values[sent], signals.first[sent]
        if np.isnan(value):
            continue
        column = detector.columns[index]
        if signals.is_category[sent]:
            column.values += 1
            signal = signal_of(signals, sent, slots[sent])
            if signal != NONE:
                own = detector.columns[signal]
                own.was_absent, own.seen = own.was_absent if own.seen else is_late, 1
                detector.sums[signal, PLAIN].gaps += 1
            continue
        earlier, last, column.earlier, column.last = column.earlier, column.last, column.last, value
        if column.seen < 2:
            column.seen += 1
            continue
        # The median of three, in which a single wild value never shows.
        median = max(min(earlier, last), min(max(earlier, last), value))
        compressed = np.sign(median) * log(1 + abs(median) / column.unit) if column.unit else 0.0
        _add(detector.sums[index, PLAIN], column.values, median)
        _add(detector.sums[index, COMPRESSED], column.values, compressed)
        column.values += 1


@kernel
def close_block(detector: InputDetector, signals: Signals, is_suspect: Flags) -> bool:
    """Returns whether some signal has drifted. A suspect column's problem has an alert of its own.

    A swing in one category is no news once another of that feature has swung as far.
    """
    drifted = False
    for sent in signals.sent:
        first, end, is_category = (
            signals.first[sent],
            signals.first[sent + 1],
            signals.is_category[sent],
        )
        values, widest = detector.columns[first].values, 0.0
        if values < LEAST_VALUES:
            continue
        detector.columns[first].values = 0
        for index in range(first + 1, end):
            widest = max(widest, width(detector.ranges[index, 0, 0]))
        for index in range(first + is_category, end):
            column, sums, levels = (
                detector.columns[index],
                detector.sums[index],
                detector.levels[index],
            )
            if not column.seen:
                continue
            if is_suspect[sent]:
                column.settling = SETTLING_BLOCKS
            mean, spread = _moments(sums[PLAIN], values)
            levels[0].after, levels[1].after = mean, spread
            if is_category:
                _judge_share(column, levels[0], detector.ranges[index, 0], mean, widest)
            elif column.unit or not (mean or spread):
                mean, spread = _moments(sums[COMPRESSED], values)
                _judge_number(column, levels, detector.ranges[index], mean, spread)
            else:  # the first block that is not all 0 only gives the unit
                column.unit = max(abs(mean), spread, 1e-100)
            column.settling = max(column.settling - 1, 0)
            for own in sums:
                own.first = own.gaps = own.squares = 0.0
            drifted |= max(levels[0].evidence, levels[1].evidence) > ALARM_EVIDENCE
    return drifted


@inlined
def _judge_share(
    column: Signal, level: Level, ranges: Records, share: float, widest: float
) -> None:
    column.blocks += 1
    if column.blocks == 1:
        start(level, ranges[0], share)
        ranges[0].low = 0.0 if column.was_absent else share
    by_siblings = (1 + RANGES) * widest - width(ranges[0])
    least = max(LEAST_SHARE_CHANGE, DEVIATIONS * np.sqrt(share * (1 - share)), by_siblings)
    if judge(level, ranges, share, Bounds(least, np.inf), column.blocks, column.settling > 0):
        column.settling = SETTLING_BLOCKS


@inlined
def _judge_number(
    column: Signal, levels: Records, ranges: Records, mean: float, spread: float
) -> None:
    column.blocks += 1
    usual, is_settling = column.deviation, column.settling > 0
    margins = DEVIATIONS * max(usual, spread), SPREAD_DEVIATIONS * usual
    for i, value in enumerate((mean, spread)):
        if column.blocks == 1:
            start(levels[i], ranges[i, 0], value)
        least = max(margins[i], LEAST_STEP * (spread == 0))
        bounds = Bounds(least, DEVIATIONS * usual if column.constant < MOST_CONSTANT else np.inf)
        if judge(levels[i], ranges[i], value, bounds, column.blocks, is_settling):
            column.settling = SETTLING_BLOCKS
    if not is_settling:
        column.constant += max(1 / column.blocks, BLOCK_RATE) * ((spread == 0) - column.constant)
    if not (levels[0].evidence or levels[1].evidence):
        # A block in which the level jumps has a vast spread.
        spread = min(spread, 3 * usual) if usual and column.blocks > WARM_UP_BLOCKS else spread
        column.deviation += max(1 / column.blocks, BLOCK_RATE) * (spread - usual)


@inlined
def _add(sums: Sums, count: int, value: float) -> None:
    sums.first = sums.first if count else value
    sums.gaps += value - sums.first
    sums.squares += (value - sums.first) ** 2


@inlined
def _moments(sums: Sums, count: int) -> tuple[float, float]:
    gap = sums.gaps / count
    return sums.first + gap, np.sqrt(max(sums.squares / count - gap * gap, 0.0))
