"""When waits end, by the times in the records.

A wait that ends late costs little, and one that ends early teaches a wrong label. So the clock is
slow to believe. It reads the median of the latest times, doubts a leap until the stream has gone on
from there for a while, and never goes back. While it stands still, events are counted instead.

Events are not stamped one by one: a mark says how far the stream had come at some time.
"""

from copy import copy
from datetime import UTC, datetime
from itertools import dropwhile

import msgspec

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

Mark = tuple[int, float]  # the events up to this number came no later than this time


class Moment(msgspec.Struct, array_like=True):
    number: int = 0  # of an event
    time: float = 0.0  # on the clock
    sent: float | None = None  # its record's timestamp, in seconds

    def age(self, sent: float) -> float:
        return 0.0 if self.sent is None else sent - self.sent


class Clock(msgspec.Struct):
    times: list[float] = []  # these two are of the latest events
    numbers: list[int] = []
    stated_at: int | None = None  # the number of the latest event that had a time of its own
    believed: float | None = None  # the latest median that was
    doubted: int = 0  # medians since then
    leapt_to: float = 0.0  # the first of those
    lost: float = 0.0  # by leaps back. The clock is this far ahead of the times
    moved: Moment = msgspec.field(default_factory=Moment)  # when it last did
    marks: list[Mark] = []
    due: int = 0  # the events up to this number have waited long enough
    longest_standstill: float = 0.0
    pace: float = 0.0  # events in a second; 0 until it is known
    paced: Moment = msgspec.field(default_factory=Moment)  # when it was measured
    ended: Moment = msgspec.field(default_factory=Moment)  # when `due` last rose
    counts_events: bool = False
    went_back: float = 0.0  # by this much, until that has been reported
    has_told: bool = False  # that no wait ends

    def advance(self, number: int, time: float | None, sent: float, wait: float) -> None:
        """Take a new event's time, if it has one."""
        if time is not None:
            self.stated_at = number
        elif self.stated_at is None or number - self.stated_at > UNTIMED_EVENTS:
            time = sent
        else:
            return  # in a replay, the record's own timestamp would be far ahead of the others
        self.times.append(time)
        self.numbers.append(number)
        if len(self.times) == VOTERS:
            median, last = sorted(self.times)[VOTERS // 2], self.numbers[VOTERS // 2 - 1]
            del self.times[0], self.numbers[0]
            if self.believed is None:
                self.believed = median
                self.moved, self.paced, self.ended = (
                    Moment(number, median, sent) for _ in range(3)
                )
            elif abs(leap := median - self.believed) > LEAP * wait and self._doubts(
                median, leap, number, sent, wait
            ):
                self.leapt_to = self.leapt_to if self.doubted else median
                self.doubted += 1
            else:
                self._believe(median, leap, Moment(number, 0.0, sent), last - self.doubted, wait)

    def review(
        self, number: int, sent: float, wait: float, longest_delay: float, room: int | None
    ) -> tuple[str, str] | None:
        """End waits by count if it has stopped. Returns a new problem, with its message.

        With no `room`, the stream learns whether waits end or not.
        """
        if self.went_back:
            days, self.went_back = self.went_back / DAY, 0.0
            return ("clock", WENT_BACK.format(days)) if room else None
        silent = number - self.ended.number
        if silent < LEAST_STANDSTILL or self.believed is None:
            return None
        still = number - self.moved.number
        is_overdue = self.ended.age(sent) > 2 * wait + DAY and not self.doubted
        if events := self._events_in_wait(still, sent, wait, longest_delay):
            is_news, self.counts_events, self.has_told = not self.counts_events, True, True
            self.due = max(self.due, number - events)
            if is_news:
                what = "been out of line" if 2 * self.doubted >= still else "not moved on"
                return "clock", STANDSTILL.format(what, still, _as_date(self.times[-1]), events)
        elif room and (silent >= room or is_overdue) and not self.has_told:
            self.has_told = True
            return "long_wait", NONE_ENDED.format(silent, self.moved.time - self.ended.time)
        return None

    def _doubts(self, median: float, leap: float, number: int, sent: float, wait: float) -> bool:
        if sent and median - leap <= sent + DAY < median:
            return True  # it is in the future, and the times before it were not
        if leap < 0 and self._is_live(wait):
            return True  # a backfill, which says nothing of how long the others have waited
        if not self.pace and 0 < leap <= 2 * wait:
            return False  # nothing is usual yet
        is_stuck = median == self.leapt_to and self.doubted > STANDSTILLS * self.longest_standstill
        return self.doubted < LEAP * (number - self.due) - 1 or bool(is_stuck and self.pace)

    def _believe(self, median: float, leap: float, now: Moment, last: int, wait: float) -> None:
        """The events up to `last` came before this time."""
        # Times that are less than a wait behind will catch up. Others have started again.
        if leap < -wait or leap > self.lost / 2:  # the second is the way back from the first
            self.lost = max(self.lost - leap, 0.0)
        if leap < -wait:
            self.went_back = -leap
        self.believed, self.doubted, now.time = median, 0, median + self.lost
        before, step = self.moved, wait / MARKS_PER_WAIT
        if now.time <= before.time:
            if leap > 0 and not self.counts_events:
                before.number = now.number  # they have not stopped
            return
        if self.counts_events:  # nothing is known of the events since it stopped
            last, self.paced, self.counts_events, self.has_told = before.number, now, False, False
        elif (still := now.number - before.number) > KEPT * self.longest_standstill:
            self.longest_standstill = max(still, KEPT * self.longest_standstill)
        self.moved = copy(now)
        if now.time // step == before.time // step:
            return
        self.marks = [*dropwhile(lambda mark: mark[0] <= self.due, self.marks), (last, before.time)]
        for number, time in self.marks:
            if time + wait >= now.time:
                break
            self.due, self.ended, self.has_told = max(number, self.due), now, False
        if (passed := now.time - self.paced.time) >= 2 * LEAP * wait:
            pace = (now.number - self.paced.number) / min(passed, wait)
            self.pace, self.paced = max(pace, KEPT * self.pace), now
            self.longest_standstill *= KEPT

    def _is_live(self, wait: float) -> bool:
        """Whether its times were about those of their records, when it last moved."""
        time = self.moved.time - self.lost
        return _is_real(time) and abs((self.moved.sent or 0) - time) < wait + DAY

    def _events_in_wait(self, still: int, sent: float, wait: float, longest_delay: float) -> int:
        """By the best evidence that there is; or 0 if it need not have stopped."""
        if still < max(LEAST_STANDSTILL, STANDSTILLS * self.longest_standstill):
            return 0
        passed, time = self.moved.age(sent), self.moved.time - self.lost
        if self._is_live(wait) or (not self.pace and passed > wait / 2):
            events = still * wait / passed if passed > 0 else 0.0
        elif self.pace:
            events = self.pace * wait
            if 2 * self.doubted < still < BULK_WAITS * events:
                return 0
        else:  # a replay may stay at one real date for a long time
            events = 0.0 if _is_real(time) else PATIENCE * longest_delay
        return round(max(events, longest_delay, 1)) if 0 < events < 2 * still else 0


def _is_real(time: float) -> bool:
    return REAL_TIMES[0] < time < REAL_TIMES[1]


def _as_date(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}" if _is_real(time) else f"{time:g}"
