"""How a model met the changes that are known to be in the source.

Stretches are counted in telling labels: all of them for accuracy, and otherwise the rare class's.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from granulo.backtesting.measures import Outcomes
from granulo.models.arrays import Ints

SHORT, LONG, FEWEST = 100, 500, 30  # telling labels in a window, and the least that is judged
TOLERANCE = 0.05  # of the level before the change
CLEAR_ERRORS = 3  # standard errors, by which a score must fall for that to be no accident
# A change must show within this many: events for the inputs' alarms, and labels for the rest.
TIMELY = 1_000
# Windows start this part of their distance from the change apart, or this many labels.
RESOLUTION, LEAST_STEP = 50, 20


class Loss(NamedTuple):
    """All are None if there are too few labels to judge."""

    before: float | None = None
    worst: float | None = None  # None unless it clearly fell
    recovered_at: int | None = None  # the change's own event, if it did not fall


class Alarms(NamedTuple):
    """The events at which they came, in order."""

    inputs: list[int]
    breakages: list[int]  # of features. They can detect a change, but are never called false
    errors: list[int]


class Detection(NamedTuple):
    first_label_at: int | None  # of an event that followed the change
    detected_at: int | None
    signal: str | None
    detection_delay: int | None  # from the first moment at which that signal could show it
    further_alarms: int


def judge_changes(
    changes: list[int], alarms: Alarms, label_at: Ints, outcomes: Outcomes, measure: str
) -> tuple[list[dict[str, Any]], list[int]]:
    """Give what became of each change, and the false alarms. `label_at` is by event."""
    telling, judged = outcomes.telling(measure), []
    numbers, false = outcomes.numbers[telling], (set(alarms.inputs), set(alarms.errors))
    following = math.inf  # when a later change first had a label
    for change, end in reversed(list(pairwise([*changes, len(label_at)]))):
        first, last = numbers.searchsorted([change, end]).tolist()
        loss = _loss(outcomes, measure, telling[:last], first, change)
        first_label, errors = None, []
        if len(arrivals := _arrivals(label_at[change:end])):
            deadline = _deadline(arrivals, label_at, numbers[first:last], loss)
            first_label = int(arrivals[0])
            errors = _between(alarms.errors, first_label, min(deadline + 1, following))
            following = min(first_label, following)
        inputs, broken = (_between(own, change, min(change + TIMELY, end)) for own in alarms[:2])
        false[0].difference_update(inputs)
        false[1].difference_update(errors)
        detection = _detection(change, first_label, Alarms(inputs, broken, errors))
        judged.append({"event": change, **detection._asdict(), "measure": measure} | loss._asdict())
    return judged[::-1], sorted([*false[0], *false[1]])


def _deadline(arrivals: Ints, label_at: Ints, telling_events: Ints, loss: Loss) -> float:
    """An alarm from errors is true until enough labels have come, and all those of any loss."""
    enough = max(_nth(arrivals, TIMELY), _nth(_arrivals(label_at[telling_events]), SHORT))
    if loss.worst is None:
        return enough
    regained = telling_events.searchsorted(loss.recovered_at or math.inf)
    return max(enough, int(label_at[telling_events[: regained + SHORT]].max()))


def _detection(change: int, first_label: int | None, true: Alarms) -> Detection:
    found = [(at, "input", at - change) for at in true.inputs + true.breakages]
    found += [(at, "error", at - (first_label or change)) for at in true.errors]
    if not found:
        return Detection(first_label, None, None, None, 0)
    return Detection(first_label, *min(found), len(found) - 1)


def _loss(outcomes: Outcomes, measure: str, telling: Ints, first: int, change: int) -> Loss:
    """`telling` ends with the next change, and `first` is the place in it of this one."""
    earlier, later = min(first, LONG), len(telling) - first
    if min(earlier, later) < FEWEST:
        return Loss()

    def score(start: int, size: int) -> float:
        last = min(first + start + size, len(telling)) - 1
        return outcomes.score(measure, telling[first + start], telling[last] + 1)

    level, short = score(-earlier, earlier), min(SHORT, later)
    if math.isnan(level):
        return Loss()

    def floor(size: int, errors: float) -> float:
        error = math.sqrt(level * (1 - level) * (1 / earlier + 1 / min(size, later)))
        return level - max(TOLERANCE * level, errors * error)

    def is_regained(start: int) -> bool:
        return score(start, short) >= regained and score(start, LONG) >= regained

    # The long window finds a small loss that lasts, and keeps a lucky short one from ending it.
    has_fallen, worst = score(0, LONG) < floor(LONG, CLEAR_ERRORS), level
    clear, regained = floor(SHORT, CLEAR_ERRORS), floor(LONG, 1)
    recovery = None
    for skipped in _strides(later - short):
        if (now := score(start := skipped.stop, short)) < clear:
            has_fallen, recovery = True, None
        if has_fallen and recovery is None:
            worst = min(worst, now)
            if now >= regained and is_regained(start):
                recovery = skipped.start + bisect_left(skipped, True, key=is_regained)
        # A recovery must hold for as long as it took, since late labels can bring a relapse.
        elif start >= (TIMELY if recovery is None else 2 * recovery):
            break
    if not has_fallen:
        return Loss(level, None, change)
    if recovery is None:
        return Loss(level, worst, None)
    return Loss(level, worst, int(outcomes.numbers[telling[first + recovery]]))


def _strides(last: int) -> Iterator[range]:
    """Each ends at a window's start, and has the starts that were skipped before it."""
    stride = range(0)
    while True:
        yield stride
        if stride.stop == last:
            return
        step = max(stride.stop // RESOLUTION, LEAST_STEP)
        stride = range(stride.stop + 1, min(stride.stop + step, last))


def _arrivals(label_at: Ints) -> Ints:
    return np.sort(label_at[label_at > 0])


def _nth(arrivals: Ints, count: int) -> float:
    return arrivals[count - 1] if len(arrivals) >= count else math.inf


def _between(alarms: list[int], start: float, end: float) -> list[int]:
    return alarms[bisect_left(alarms, start) : bisect_left(alarms, end)]
