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
    # If it did not fall, this is the change's own event, or None if it was still rising before.
    recovered_at: int | None = None


class AlarmTimes(NamedTuple):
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
    lengths: dict[int, float], alarms: AlarmTimes, label_at: Ints, outcomes: Outcomes, measure: str
) -> tuple[list[dict[str, Any]], list[int]]:
    """Give what became of each change, and the false alarms.

    `lengths` is by each change's first event, in order, and `label_at` is by event. An alarm that
    fits several changes belongs to the latest.
    """
    telling, judged = outcomes.telling(measure), []
    numbers, free = outcomes.numbers[telling], AlarmTimes(*map(list, alarms))
    following = math.inf  # when a later change first had a label
    for change, end in reversed(list(pairwise([*lengths, len(label_at)]))):
        settled = int(min(change + (length := lengths[change]), len(label_at)))
        first, steady, last = numbers.searchsorted([change, settled, end]).tolist()
        loss = _loss(outcomes, measure, telling[:last], first, steady - first, change)
        first_label, errors = None, []
        if len(arrivals := _arrivals(label_at[change:end])):
            first_label = int(arrivals[0])
            deadline = _deadline(label_at[settled:end], label_at[numbers[steady:last]])
            deadline = max(deadline, _last_label(loss, label_at, numbers[first:last]))
            # It may go on beyond a later change.
            until = max(min(deadline + 1, following), label_at[change:settled].max(initial=0) + 1)
            errors, following = _take(free.errors, first_label, until), min(first_label, following)
        inputs, broken = (_take(own, change, settled + TIMELY) for own in free[:2])
        detection = _detection(change, first_label, AlarmTimes(inputs, broken, errors))
        known = {"event": change, "length": None if length == math.inf else int(length)}
        judged.append(known | detection._asdict() | {"measure": measure} | loss._asdict())
    # One that was under way from the start can't be detected, as nothing came before it.
    return [one for one in reversed(judged) if one["event"] > 1], sorted(free.inputs + free.errors)


def _deadline(labels_at: Ints, telling_at: Ints) -> float:
    """An alarm from errors is true until enough labels of events after the change have come."""
    return max(_nth(_arrivals(labels_at), TIMELY), _nth(_arrivals(telling_at), SHORT))


def _last_label(loss: Loss, label_at: Ints, telling_events: Ints) -> int:
    """It is also true until all the labels of any loss have come."""
    if loss.worst is None:
        return 0
    regained = telling_events.searchsorted(loss.recovered_at or math.inf)
    return int(label_at[telling_events[: regained + SHORT]].max())


def _detection(change: int, first_label: int | None, true: AlarmTimes) -> Detection:
    found = [(at, "input", at - change) for at in true.inputs + true.breakages]
    found += [(at, "error", at - (first_label or change)) for at in true.errors]
    if not found:
        return Detection(first_label, None, None, None, 0)
    return Detection(first_label, *min(found), len(found) - 1)


def _loss(
    outcomes: Outcomes, measure: str, telling: Ints, first: int, lasting: int, change: int
) -> Loss:
    """`telling` ends with the next change. This one starts at `first` in it, for `lasting` more."""
    earlier, later = min(first, LONG), len(telling) - first
    if min(earlier, later) < FEWEST:
        return Loss()

    def score(start: int, size: int) -> float:
        last = min(first + start + size, len(telling)) - 1
        return outcomes.score(measure, telling[first + start], telling[last] + 1)

    level, short = score(-earlier, earlier), min(SHORT, later)
    if math.isnan(level):
        return Loss()
    # A model that is still improving has left its mean behind, and would have gone on improving.
    half = earlier // 2
    older, newer = score(-earlier, half), score(-half, half)
    spread = math.sqrt(level * (1 - level) * 2 / half)
    if is_rising := newer - older > max(TOLERANCE * level, CLEAR_ERRORS * spread):
        level, earlier = newer, half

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
        elif start >= (lasting + TIMELY if recovery is None else max(lasting, 2 * recovery)):
            break
    if not has_fallen:
        # The loss of half must have been able to show, or of all where more labels wouldn't help.
        if floor(LONG, CLEAR_ERRORS) < (level / 2 if min(first, later) < LONG else 0):
            return Loss()
        return Loss(level, None, None if is_rising else change)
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


def _take(alarms: list[int], start: float, end: float) -> list[int]:
    span = slice(bisect_left(alarms, start), bisect_left(alarms, end))
    taken, alarms[span] = alarms[span], []
    return taken
