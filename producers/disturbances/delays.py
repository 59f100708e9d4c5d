"""Labels that come late."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from random import Random

import numpy as np

from granulo.models.arrays import Floats, Ints
from granulo.pipeline.inputs.meanings import parse_time, trend_of
from granulo.pipeline.inputs.spans import Span, parse_span
from granulo.producers.blocks import ADDED_LABEL, Block, Blocks
from granulo.producers.disturbances.labels import as_numpy, with_ids
from granulo.producers.pacing import LOOK_AHEAD, with_times
from granulo.producers.source import SourceError

Timed = Iterator[tuple[Block, Floats, Floats]]  # with its events' own times, and the replay's


def parse_delay(text: str) -> tuple[Span, Span]:
    """The least and the most."""
    try:
        spans = [parse_span(part) for part in re.split(r"\.\.|-", text, maxsplit=1)]
    except ValueError as error:
        raise SourceError(
            f"--delay-labels {text}: {error}; or two of them, as in 1h..30d"
        ) from None
    least, most = spans[0], spans[-1]
    if least.length > most.length or (least.length and least.is_time != most.is_time):
        raise SourceError(
            f"--delay-labels {text}: give the least first, and both in events or in time"
        )
    return least, most


def delay(blocks: Blocks, least: Span, most: Span, chance: Random) -> Blocks:
    """Send each label in a record of its own, after a delay that is even between the two."""
    waiting, dues = Block.of([]), np.empty(0)  # in the order of their events
    random, events = as_numpy(chance), 0
    for block, own, now in timed(blocks, most.length) if most.is_time else _counted(blocks):
        rows, is_late = np.flatnonzero(block.is_event), block.is_event & block.label.is_given
        block, events = with_ids(block, is_late, events), events + len(rows)
        late, since = block[is_late], np.flatnonzero(is_late[rows])
        parts = {name: getattr(late, name) for name in ("origins", "id", "label", "stream")}
        labels = Block.joined([waiting, Block.of(late.lines, ADDED_LABEL, **parts)])

        width = most.length - least.length + (not most.is_time)
        lengths = least.length + random.random_sample(len(late)) * width
        lengths = lengths if most.is_time else np.floor(lengths) - 0.5  # due as the count is met
        dues = np.concatenate([dues, np.maximum(own, now)[since] + lengths])
        passed = _first_later(now, dues, np.concatenate([np.zeros(len(waiting), int), since]))
        is_due = passed < len(rows)
        due = np.flatnonzero(is_due)[dues[is_due].argsort(kind="stable")]

        # A label goes before the event that passes its time, or after the one that ends its count.
        places = [2 * np.arange(len(block)), 2 * rows[passed[due]] + (-1 if most.is_time else 1)]
        sent = Block.joined([replace(block, label=block.label.only(~is_late)), labels[due]])
        yield sent[np.concatenate(places).argsort(kind="stable")]
        waiting, dues = labels[~is_due], dues[~is_due]
    yield waiting[dues.argsort(kind="stable")]


def _first_later(times: Floats, dues: Floats, starts: Ints) -> Ints:
    """Find the first time after each due, from its start on. Past the end means that none is."""
    found = np.full(len(dues), len(times))
    latest_to_come = np.append(np.maximum.accumulate(times[::-1])[::-1], -np.inf)
    unfound = np.flatnonzero(latest_to_come[starts] > dues)
    while len(unfound):  # once, unless the times go back
        start = starts[unfound[0]]
        latest = np.maximum.accumulate(times[start:])
        found[unfound] = start + latest.searchsorted(dues[unfound], "right")
        unfound = unfound[found[unfound] < starts[unfound]]
    return found


def _counted(blocks: Blocks) -> Timed:
    events = 0
    for block in blocks:
        numbers = events + np.arange(1.0, block.is_event.sum() + 1)
        events += len(numbers)
        yield block, numbers, numbers


def timed(blocks: Blocks, longest: float, needs_first: bool = True) -> Timed:
    """An event with no time has that of the one before it."""
    remaining, leap = _own_times(blocks, needs_first), longest / 8
    ahead: deque[tuple[Block, Floats]] = deque()
    latest = np.empty(0)  # the replay's time, once it has one
    while found := (ahead.popleft() if ahead else next(remaining, None)):
        block, own = found
        now = np.concatenate([latest, own])
        # One event from the future would otherwise release every label.
        if (np.abs(np.diff(now)) > leap).any():
            while sum(len(t) for _, t in ahead) < LOOK_AHEAD and (more := next(remaining, None)):
                ahead.append(more)
            steady = with_times(chain(now.tolist(), *(times for _, times in ahead)), float, leap)
            now = np.array([time for _, time in islice(steady, len(now))])
        yield block, own, now[len(latest) :]
        latest = now[-1:]


def _own_times(blocks: Blocks, needs_first: bool) -> Iterator[tuple[Block, Floats]]:
    latest = 0.0
    for position, block in enumerate(blocks):
        is_event, times = block.is_event, []
        for ts, origin in zip(block.ts[is_event].tolist(), block.origins[is_event], strict=True):
            latest = parse_time(ts) or (origin.record.timestamp / 1000 if origin else latest)
            if needs_first and not latest and ts is None:
                raise SourceError(
                    "--delay-labels in time needs the time of each event: a column of times, "
                    "or the field ts. Without one, give it in events"
                )
            times.append(latest)
        if position == 0 and trend_of(times) < 0:
            raise SourceError(
                "the newest event comes first, so labels can't come later in time. Put the "
                "oldest first, as tac does for lines"
            )
        yield block, np.array(times)
