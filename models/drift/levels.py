"""Whether a statistic has left the range within which its blocks have stayed.

A CUSUM test adds up how far outside they are. After an alarm the range takes the new level in, so
neither staying there nor coming back is reported, and a cycle only in its first turn. A level that
is far away gets a second range, or all that lies between would pass for usual.
"""

from dataclasses import dataclass
from typing import NamedTuple

from granulo.models.arrays import Records
from granulo.models.cusum import add_evidence
from granulo.models.runtime.kernel import inlined, kernel

WARM_UP_BLOCKS = 8
BLOCK_RATE = 0.02
# A block's evidence is how far outside the range it is, in margins. An alarm takes at least three.
ALLOWANCE, MOST_EVIDENCE, BEGUN_EVIDENCE, ALARM_EVIDENCE = 0.5, 1.5, 0.5, 2.0
# A margin is at least each of these:
JITTERS, YOUNG_JITTERS = 2.0, 40.0  # steps from block to block; the second over the count of blocks
RANGES = 0.25  # and as much again for each alarm, so that a trend is reported less and less often
ROUNDING = 1e-9
FAR_MARGINS = 8.0


class Bounds(NamedTuple):
    """On a margin."""

    least: float  # for this block
    usual: float  # by which a level is far; infinite where none is


@dataclass
class Range:
    low: float = 0.0
    high: float = 0.0
    recent_low: float = 0.0  # these two become the range at the end of a period
    recent_high: float = 0.0
    blocks: int = 0  # 0 for one that is not in use


@dataclass
class Level:
    before: float = 0.0  # these two are in the user's units, for the alarm to tell
    after: float = 0.0
    previous: float = 0.0
    jitter: float = 0.0
    evidence: float = 0.0
    farthest: float = 0.0  # since that was 0
    alarms: int = 0  # in this period
    current: bool = False  # which range it is in


@inlined
def start(level: Level, own: Range, value: float) -> None:
    own.low = own.high = own.recent_low = own.recent_high = level.previous = value
    own.blocks, level.before = 1, level.after


@inlined
def width(own: Range) -> float:
    return own.high - own.low


@kernel
def judge(
    level: Level, ranges: Records, value: float, bounds: Bounds, blocks: int, is_settling: bool
) -> bool:
    """Returns whether it is settling, and has moved on."""
    by_jitter = max((JITTERS + YOUNG_JITTERS / blocks) * level.jitter, ROUNDING)
    own, other = ranges[int(level.current)], ranges[int(not level.current)]
    least, usual = max(by_jitter, bounds.least), max(by_jitter, bounds.usual)
    margins, is_young = _margins(level, own, value, least), blocks <= WARM_UP_BLOCKS
    if margins > 1 and other.blocks and _margins(level, other, value, min(least, usual)) < 1:
        level.current, level.evidence = not level.current, 0.0
        level.before, level.previous = level.after, value
        return False
    is_learning, had_evidence = is_young or is_settling, level.evidence > 0
    is_same_side = (value > own.high) == (level.farthest > own.high)
    more = min(margins, MOST_EVIDENCE) - ALLOWANCE
    level.evidence = 0.0 if is_learning else add_evidence(level.evidence * is_same_side, more)
    if level.evidence:
        is_farther = not had_evidence or _beyond(own, value) > _beyond(own, level.farthest)
        level.farthest = value if is_farther else level.farthest
    elif not is_young and _margins(level, own, value, usual) > FAR_MARGINS:
        level.current ^= own.blocks >= WARM_UP_BLOCKS  # or that one was only on the way here
        start(level, ranges[int(level.current)], value)
    else:
        # What gave evidence has been reported, or it didn't last.
        was_far = had_evidence and _margins(level, own, level.farthest, usual) > FAR_MARGINS
        if had_evidence and not was_far:
            _widen(own, level.farthest, 1.0)
        rate = max(1 / blocks, BLOCK_RATE)
        _widen(own, value, 1.0 if is_learning else rate)  # slowly, not to hide a gradual drift
        own.blocks += 1
        level.jitter += rate * (abs(value - level.previous) - level.jitter) * (not was_far)
        level.before += max(0.5 * is_settling, rate) * (level.after - level.before)
    level.previous = value
    return is_settling and margins > 1


@inlined
def _margins(level: Level, own: Range, value: float, least: float) -> float:
    return _beyond(own, value) / max(RANGES * (1 + level.alarms) * width(own), least)


@inlined
def _beyond(own: Range, value: float) -> float:
    return max(value - own.high, own.low - value)


@inlined
def _widen(own: Range, value: float, rate: float) -> None:
    own.low += rate * min(value - own.low, 0.0)
    own.high += rate * max(value - own.high, 0.0)
    own.recent_low, own.recent_high = min(own.recent_low, value), max(own.recent_high, value)
