"""When waits end, by the times in the records.

The clock is the median of the latest events' times, so a few wild ones don't move it. It can go
back, too. Events are not stamped one by one: a mark says how far the stream had come at some time.
"""

from itertools import dropwhile

import msgspec

VOTERS = 9
UNTIMED_EVENTS = 1_000  # in a row, before their records' timestamps count
MARKS_PER_WAIT = 256  # so a wait is at most this part too long
MOST_MARKS = 4 * MARKS_PER_WAIT  # only a clock that keeps leaping to and fro makes so many

Mark = tuple[int, float]  # the events up to this number came no later than this time


class Clock(msgspec.Struct):
    times: list[float] = []  # of the latest events
    numbers: list[int] = []
    stated_at: int | None = None  # the number of the latest event that had a time of its own
    now: float | None = None
    marks: list[Mark] = []
    due: int = 0  # the events up to this number have waited long enough

    def advance(
        self, number: int, time: float | None, sent_at: int, wait: float, ended: int
    ) -> None:
        """Take a new event's time, if it has one. No event up to `ended` is still waiting."""
        if time is not None:
            self.stated_at = number
        elif self.stated_at is None or number - self.stated_at > UNTIMED_EVENTS:
            time = sent_at / 1000
        else:
            return  # in a replay, the record's own timestamp would be far ahead of the others
        self.times.append(time)
        self.numbers.append(number)
        if len(self.times) == VOTERS:
            now, step = sorted(self.times)[VOTERS // 2], wait / MARKS_PER_WAIT
            if self.now is not None and now // step != self.now // step:
                self._mark(self.numbers[VOTERS // 2 - 1], self.now, wait, ended)
                self.due = self._find_due(now, wait)
            self.now = now
            del self.times[0], self.numbers[0]

    def _mark(self, number: int, time: float, wait: float, ended: int) -> None:
        """Times that are a little out of order join the last mark, so each step has one."""
        marks = list(dropwhile(lambda mark: mark[0] <= ended, self.marks))
        step = wait / MARKS_PER_WAIT
        if marks and marks[-1][1] - wait <= time and time // step <= marks[-1][1] // step:
            time = max(time, marks.pop()[1])
        marks.append((number, time))
        self.marks = marks if len(marks) <= MOST_MARKS else marks[::2]

    def _find_due(self, now: float, wait: float) -> int:
        """Marks from the future wait for the next one that is not."""
        due = 0
        for number, time in self.marks:
            if time + wait < now:
                due = number
            elif time <= now:
                break
        return due
