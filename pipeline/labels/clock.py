"""When waits end, by the times in the records.

A wait that ends late costs little, and one that ends early teaches a wrong label. So the clock is
slow to believe. It reads the median of the latest times, doubts a leap until the stream has gone on
from there for a while, and never goes back. While it stands still, events are counted instead.

Events are not stamped one by one: a mark says how far the stream had come at some time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Floats, Ints, Records
from granulo.models.runtime.kernel import inlined, shared
from granulo.pipeline.labels.sampling import PATIENCE

VOTERS = 9
UNTIMED_EVENTS = 1_000  # in a row, before their records' timestamps count
MARKS_PER_WAIT = 256  # so a wait is at most this part too long
LEAP = 1 / 8  # of a wait. It is believed after this share of the events that are waiting
LEAST_STANDSTILL, STANDSTILLS = 1_000, 4  # in events, and times the longest of late
BULK_WAITS = 2  # a busy day or a bulk upload may have one time for this many waits' events
KEPT = 0.9  # of the highest pace and of the longest standstill, as each is measured again
DAY, REAL_TIMES = 86_400, (1e8, 1e10)  # from 1973 to 2286

STANDSTILL = (
    "The events' times have {} for {:,} events, and the latest is {}. Until that is put right, a "
    "wait ends after {:,} events. Check what fills in ts."
)
WENT_BACK = (
    "The events' times have gone back by {:,.1f} days. If those before were dated into the future, "
    "they have ended waits early, and the default has been learned for events whose labels were "
    "still to come. Check what fills in ts."
)
NONE_ENDED = (
    "No wait has ended in the last {:,} events, in which their times have moved on by {:,.0f} "
    "seconds. Check that ts is a date, or seconds or milliseconds since 1970, and that labels.wait "
    "is no longer than it has to be."
)
HAS_GONE_BACK, IS_OUT_OF_LINE, IS_STILL, HAS_ENDED_NONE = range(1, 5)
MARK = np.dtype([("number", "<i8"), ("time", "<f8")])  # the events up to it came no later
MOST_MARKS = 2 * MARKS_PER_WAIT


@dataclass
class Moment:
    number: int = 0  # of an event
    time: float = 0.0  # on the clock
    sent: float = math.nan  # its record's timestamp, in seconds


@dataclass
class ClockState:
    voters: int = 0
    marks: int = 0
    stated_at: int = 0  # the number of the latest event that had a time of its own
    believed: float = math.nan  # the latest median that was
    doubted: int = 0  # medians since then
    leapt_to: float = 0.0  # the first of those
    lost: float = 0.0  # by leaps back. The clock is this far ahead of the times
    due: int = 0  # the events up to this number have waited long enough
    longest_standstill: float = 0.0
    pace: float = 0.0  # events in a second; 0 until it is known
    counts_events: bool = False
    went_back: float = 0.0  # by this much, until that has been reported
    has_told: bool = False  # that no wait ends
    news: int = 0  # a problem that has just been found, and the two figures of its message
    news_events: int = 0
    news_length: float = 0.0


class Clock(NamedTuple):
    """It holds the latest events' times, and marks of how far the stream had come by when."""

    state: ClockState
    moved: Moment  # when it last did
    paced: Moment  # when the pace was measured
    ended: Moment  # when `due` last rose
    times: Floats  # these two are of the latest events
    numbers: Ints
    marks: Records


def clock_news(clock: Clock) -> Iterator[tuple[str, str]]:
    """The problem that has just been found, with its message."""
    state = clock.state
    news, events, length = state.news, state.news_events, state.news_length
    state.news = state.news_events = state.news_length = 0
    if news == HAS_GONE_BACK:
        yield "clock", WENT_BACK.format(length / DAY)
    elif news == HAS_ENDED_NONE:
        yield "long_wait", NONE_ENDED.format(events, length)
    elif news:
        what = "been out of line" if news == IS_OUT_OF_LINE else "not moved on"
        time = float(clock.times[state.voters - 1])
        date = f"{time:g}"
        if _is_real(time):
            date = f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"
        yield "clock", STANDSTILL.format(what, events, date, int(length))


@inlined
def advance(clock: Clock, number: int, time: float, sent: float, wait: float) -> None:
    """Take a new event's time, which is NaN if it has none."""
    state, times, numbers = clock.state, clock.times, clock.numbers
    if not np.isnan(time):
        state.stated_at = number
    elif not state.stated_at or number - state.stated_at > UNTIMED_EVENTS:
        time = sent
    else:
        return  # in a replay, the record's own timestamp would be far ahead of the others
    times[state.voters], numbers[state.voters] = time, number
    if state.voters < VOTERS - 1:
        state.voters += 1
        return
    median, last = _median(times), numbers[VOTERS // 2 - 1]
    for voter in range(VOTERS - 1):
        times[voter], numbers[voter] = times[voter + 1], numbers[voter + 1]
    leap = median - state.believed
    if np.isnan(leap):
        state.believed = median
        for moment in (clock.moved, clock.paced, clock.ended):
            _set(moment, number, median, sent)
    elif abs(leap) > LEAP * wait and _doubts(clock, median, leap, number, sent, wait):
        state.leapt_to = state.leapt_to if state.doubted else median
        state.doubted += 1
    else:
        _believe(clock, median, number, sent, last - state.doubted, wait)


@inlined
def review_clock(
    clock: Clock, number: int, sent: float, wait: float, longest_delay: float, room: int
) -> None:
    """End waits by count if it has stopped. With no `room`, the stream learns all the same."""
    state, silent, still = clock.state, number - clock.ended.number, number - clock.moved.number
    if state.went_back:
        _tell(state, HAS_GONE_BACK if room else 0, 0, state.went_back if room else 0.0)
        state.went_back = 0.0
        return
    if silent < LEAST_STANDSTILL or np.isnan(state.believed):
        return
    is_overdue = sent - clock.ended.sent > 2 * wait + DAY and not state.doubted
    events = _events_in_wait(clock, still, sent, wait, longest_delay)
    if events:
        if not state.counts_events:
            _tell(state, IS_OUT_OF_LINE if 2 * state.doubted >= still else IS_STILL, still, events)
        state.counts_events, state.has_told = True, True
        state.due = max(state.due, number - int(events))
    elif room and (silent >= room or is_overdue) and not state.has_told:
        state.has_told = True
        _tell(state, HAS_ENDED_NONE, silent, clock.moved.time - clock.ended.time)


@inlined
def _doubts(
    clock: Clock, median: float, leap: float, number: int, sent: float, wait: float
) -> bool:
    state = clock.state
    if sent and median - leap <= sent + DAY < median:
        return True  # it is in the future, and the times before it were not
    if leap < 0 and _is_live(clock, wait):
        return True  # a backfill, which says nothing of how long the others have waited
    if not state.pace and 0 < leap <= 2 * wait:
        return False  # nothing is usual yet
    is_stuck = median == state.leapt_to and state.doubted > STANDSTILLS * state.longest_standstill
    return state.doubted < LEAP * (number - state.due) - 1 or (is_stuck and state.pace > 0)


@inlined
def _believe(clock: Clock, median: float, number: int, sent: float, last: int, wait: float) -> None:
    """The events up to `last` came before this time."""
    state, leap, before = clock.state, median - clock.state.believed, clock.moved.time
    # Times that are less than a wait behind will catch up. Others have started again.
    if leap < -wait or leap > state.lost / 2:  # the second is the way back from the first
        state.lost = max(state.lost - leap, 0.0)
    if leap < -wait:
        state.went_back = -leap
    state.believed, state.doubted, now = median, 0, median + state.lost
    if now <= before:
        if leap > 0 and not state.counts_events:
            clock.moved.number = number  # they have not stopped
        return
    still, step = number - clock.moved.number, wait / MARKS_PER_WAIT
    if state.counts_events:  # nothing is known of the events since it stopped
        last, state.counts_events, state.has_told = clock.moved.number, False, False
        _set(clock.paced, number, now, sent)
    elif still > KEPT * state.longest_standstill:
        state.longest_standstill = still
    _set(clock.moved, number, now, sent)
    if np.floor(now / step) == np.floor(before / step):
        return
    _add_mark(clock, last, before)
    for mark in clock.marks[: state.marks]:
        if mark.time + wait >= now:
            break
        state.due, state.has_told = max(mark.number, state.due), False
        _set(clock.ended, number, now, sent)
    passed = now - clock.paced.time
    if passed >= 2 * LEAP * wait:
        state.pace = max((number - clock.paced.number) / min(passed, wait), KEPT * state.pace)
        state.longest_standstill *= KEPT
        _set(clock.paced, number, now, sent)


@inlined
def _add_mark(clock: Clock, number: int, time: float) -> None:
    """Those that are due go. With no room it replaces the latest, which ends no wait early."""
    marks, kept = clock.marks, 0
    for position in range(clock.state.marks):
        if kept or marks[position].number > clock.state.due:
            marks[kept], kept = marks[position], kept + 1
    kept = min(kept, len(marks) - 1)
    marks[kept].number, marks[kept].time, clock.state.marks = number, time, kept + 1


@inlined
def _is_live(clock: Clock, wait: float) -> bool:
    """Whether its times were about those of their records, when it last moved."""
    time = clock.moved.time - clock.state.lost
    return _is_real(time) and abs(clock.moved.sent - time) < wait + DAY


@inlined
def _events_in_wait(clock: Clock, still: int, sent: float, wait: float, delay: float) -> float:
    """By the best evidence that there is; or 0 if it need not have stopped."""
    state, passed = clock.state, sent - clock.moved.sent
    if still < max(LEAST_STANDSTILL, STANDSTILLS * state.longest_standstill):
        return 0.0
    if _is_live(clock, wait) or (not state.pace and passed > wait / 2):
        events = still * wait / passed if passed > 0 else 0.0
    elif state.pace:
        events = state.pace * wait
        if 2 * state.doubted < still < BULK_WAITS * events:
            return 0.0
    else:  # a replay may stay at one real date for a long time
        events = 0.0 if _is_real(clock.moved.time - state.lost) else PATIENCE * delay
    return float(np.rint(max(events, delay, 1.0))) if 0 < events < 2 * still else 0.0


@inlined
def _median(times: Floats) -> float:
    median = np.inf
    for time in times:
        reached = 0
        for voter in range(VOTERS):
            reached += times[voter] <= time
        median = min(median, time if reached > VOTERS // 2 else np.inf)
    return median


@inlined
def _set(moment: Moment, number: int, time: float, sent: float) -> None:
    moment.number, moment.time, moment.sent = number, time, sent


@inlined
def _tell(state: ClockState, news: int, events: int, length: float) -> None:
    state.news, state.news_events, state.news_length = news, events, length


@shared
def _is_real(time: float) -> bool:
    return REAL_TIMES[0] < time < REAL_TIMES[1]
