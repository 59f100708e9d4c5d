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
RESOLUTION = 50  # windows start this part of their distance from the change apart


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


def judge_changes(
    changes: list[int], alarms: Alarms, label_at: Ints, outcomes: Outcomes, measure: str
) -> tuple[list[dict[str, Any]], list[int]]:
    """Give what became of each change, and the false alarms. `label_at` is by event."""
    telling, judged = outcomes.telling(measure), []
    numbers, explained = outcomes.numbers[telling], Alarms([], alarms.breakages, [])
    eras = list(pairwise([*changes, len(label_at)]))
    arrivals = [_arrivals(label_at[start:end]) for start, end in eras]
    for position, (change, end) in enumerate(eras):
        first, last = numbers.searchsorted([change, end]).tolist()
        loss = _loss(outcomes, measure, telling[:last], first, change)
        shown, errors = arrivals[position], []
        # Alarms go on being true while the labels of the loss are coming in.
        regained = last if loss.recovered_at is None else numbers.searchsorted(loss.recovered_at)
        lost = numbers[first : min(regained + SHORT, last) if loss.worst is not None else first]
        if len(shown):
            enough = _nth(shown, TIMELY), _nth(_arrivals(label_at[numbers[first:last]]), SHORT)
            following = next((own[0] for own in arrivals[position + 1 :] if len(own)), math.inf)
            deadline = min(max(*enough, label_at[lost].max(initial=0)) + 1, following)
            errors = _between(alarms.errors, shown[0], deadline)
        inputs, broken = (_between(own, change, min(change + TIMELY, end)) for own in alarms[:2])
        explained.inputs.extend(inputs)
        explained.errors.extend(errors)
        first_label = int(shown[0]) if len(shown) else None
        found = [(at, "input", at - change) for at in inputs + broken]
        found += [(at, "error", at - int(shown[0])) for at in errors[:1]]
        detected_at, signal, delay = min(found, default=(None, None, None))
        judged.append(
            {"event": change, "first_label_at": first_label, "detected_at": detected_at}
            | {"signal": signal, "detection_delay": delay}
            | {
                "further_alarms": max(len(inputs + errors) - (delay is not None), 0),
                "measure": measure,
            }
            | loss._asdict()
        )
    pairs = zip(alarms, map(set, explained), strict=True)
    return judged, sorted(at for raised, true in pairs for at in raised if at not in true)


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
    for start in _starts(later - short):
        worst = min(worst, now := score(start, short))
        has_fallen |= now < clear
        if not has_fallen and start >= TIMELY:
            break
        if has_fallen and now >= regained and is_regained(start):
            skipped = range(start - start // RESOLUTION, start)
            exact = skipped.start + bisect_left(skipped, True, key=is_regained)
            return Loss(level, worst, int(outcomes.numbers[telling[first + exact]]))
    return Loss(level, worst, None) if has_fallen else Loss(level, None, change)


def _starts(last: int) -> Iterator[int]:
    start = 0
    while start <= last:
        yield start
        start += start // RESOLUTION + 1


def _arrivals(label_at: Ints) -> Ints:
    return np.sort(label_at[label_at > 0])


def _nth(arrivals: Ints, count: int) -> float:
    return arrivals[count - 1] if len(arrivals) >= count else math.inf


def _between(alarms: list[int], start: float, end: float) -> list[int]:
    return alarms[bisect_left(alarms, start) : bisect_left(alarms, end)]
