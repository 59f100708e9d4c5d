"""Finding a stream's entities, their numbers and their time scales, in a run of its events.

It needs no labels. It only proposes aggregates: the models use those that earn their place. Runs
are taken again as the stream grows, since a large population shows its repeats only in a long one.
"""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from granulo.models.arrays import Floats, Ints
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.inputs.spans import Span

LEAST_VALUES = 20  # of an entity. A category with fewer is a group, such as a country
LEAST_REPEATS = 8
MOST_ENTITIES, MOST_GROUPS, MOST_NUMBERS, MOST_PAIRS = 3, 2, 4, 2  # that one run proposes
LEAST_CHANGES = 0.1  # the share of an entity's repeats in which a value must differ
LEAST_SHARED = 0.4  # of each of two features' values, for them to be one entity in two roles
STEADY = (
    0.6  # the rank correlation of a number with its entity's last, for it to have a usual value
)
CHANCE = 2.5  # standard errors, within which that is taken for none
BURSTY = 0.25  # the share of gaps under a tenth of their mean, which is 0.1 by chance
MOST_COMPARED = 2048  # repeats
STUCK_EVENTS = 1024  # with one time, after which histories go by events
USUAL, RECENT = 32, 4  # an entity's events
GROUP_EVENTS = 64  # of the stream, in the half-life of a group's labels
SECONDS = 1, 4, 15, 60, 4 * 60, 15 * 60, 3600, 4 * 3600, 12 * 3600
TIME_SCALES = [Span(n, True) for n in (*SECONDS, *(86_400 * n for n in (1, 3, 7, 30, 90, 365)))]
EVENT_SCALES = [Span(4**power) for power in range(1, 16)]
LABEL = ""  # in place of the class to follow, which may not be known yet


class EventRun(NamedTuple):
    """It holds some consecutive events, by feature. A missing value is NaN."""

    times: Floats
    categories: dict[str, Floats]  # their codes
    numbers: dict[str, Floats]
    reliance: dict[str, float]  # the share that the model puts on each number


class Repeats(NamedTuple):
    """It holds the rows in which an entity came again, and those in which it had last come."""

    by: tuple[str, ...]
    values: int
    population: float  # as estimated from those seen once and twice (Chao, 1984)
    rows: Ints
    earlier: Ints

    @classmethod
    def of(cls, by: tuple[str, ...], codes: Floats) -> "Repeats":
        order = np.argsort(codes, kind="stable")
        is_repeat = codes[order[1:]] == codes[order[:-1]]
        counts = np.unique(codes[~np.isnan(codes)], return_counts=True)[1]
        once, twice = int((counts == 1).sum()), int((counts == 2).sum())
        population = len(counts) + once * (once - 1) / (2 * twice + 2)
        return cls(by, len(counts), population, order[1:][is_repeat], order[:-1][is_repeat])

    def changes(self, values: Floats) -> bool:
        now, before = values[self.rows], values[self.earlier]
        return bool(((now < before) | (now > before)).sum() > LEAST_CHANGES * len(now))

    def steadiness(self, values: Floats) -> float:
        """In whole numbers, so that no CPU rounds it differently."""
        step = len(self.rows) // MOST_COMPARED + 1
        pairs = values[np.array([self.rows[::step], self.earlier[::step]])]
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
        ordered = np.sort(pairs, axis=None)
        ranks = ordered.searchsorted(pairs, "left") + ordered.searchsorted(pairs, "right")
        now, before = ranks - len(ordered)
        return int(2 * now @ before) / max(int(now @ now + before @ before), 1)


def proposals(run: EventRun, named: list[str] | None) -> list[Aggregate]:
    """The most promising come first. `named` has the entities, where the user gave them."""
    found = [Repeats.of((name,), codes) for name, codes in run.categories.items()]
    found.sort(key=lambda own: -own.values)
    if named is None:
        many = (e for e in found if e.values >= LEAST_VALUES and len(e.rows) >= LEAST_REPEATS)
        entities = list(many)[:MOST_ENTITIES]
    else:
        entities = [own for own in found if own.by[0] in named]
    if not (step := _step(run.times)).length:
        if len(run.times) < STUCK_EVENTS:  # a longer run may show the clock moving
            return []
        step = Span(1)
    if entities:
        groups = [g for g in found if 1 < g.values < LEAST_VALUES and g.by[0] not in (named or ())]
        wanted = list(_of_entities(run, entities, groups[:MOST_GROUPS], step))
    else:
        wanted = list(_of_stream(run, step)) if step.is_time and named is None else []
    names = {own.by[0] for own in entities}
    return [
        replace(own, is_automatic=True, group=next((p for p in own.by if p not in names), None))
        for own in wanted
    ]


def _of_entities(
    run: EventRun, entities: list[Repeats], groups: list[Repeats], step: Span
) -> Iterator[Aggregate]:
    for entity in entities:
        yield from _of_events(entity, step)
        yield from _of_labels(entity, step)
        yield Aggregate(entity.by, "score", label=LABEL, last=RECENT)
    yield from _of_numbers(run, entities, 0.0)
    for one, other in combinations(entities, 2):
        shared = np.intersect1d(run.categories[one.by[0]], run.categories[other.by[0]])
        if len(shared) >= LEAST_SHARED * one.values:
            yield from _of_pair(one.by, step, other.by)
            yield from _of_pair(other.by, step, one.by)
            yield from _of_pair(other.by + one.by, step, one.by + other.by)
            break
    for group in groups if step.is_time else ():
        yield Aggregate(group.by, "rate", label=LABEL, half_life=_scale(step, GROUP_EVENTS))
    pairs = [
        one.by + other.by
        for one, other in (*combinations(entities, 2), *product(entities[::-1], groups))
        if one.changes(run.categories[other.by[0]]) and other.changes(run.categories[one.by[0]])
    ]
    for by in pairs[:MOST_PAIRS]:
        yield from _of_pair(by, step)


def _of_stream(run: EventRun, step: Span) -> Iterator[Aggregate]:
    """Its key is an entity too. Most streams show no sign of being one, and are spared the work."""
    own, gaps = Repeats.of((), np.zeros(len(run.times))), np.diff(run.times)
    numbers = list(_of_numbers(run, [own], STEADY))
    is_bursty = ((gaps > 0) & (gaps < step.length / 10)).sum() > BURSTY * len(gaps)
    yield from _of_events(own._replace(population=GROUP_EVENTS), step) if is_bursty else ()
    yield from (replace(aggregate, is_watched=False) for aggregate in numbers)


def _of_events(entity: Repeats, step: Span) -> Iterator[Aggregate]:
    yield Aggregate(entity.by, "since_last", half_life=Span(1, step.is_time))
    yield Aggregate(entity.by, "count", half_life=_scale(step, entity.population / 8))


def _of_labels(entity: Repeats, step: Span) -> Iterator[Aggregate]:
    """The population is also the number of events between two of one entity."""
    yield Aggregate(entity.by, "rate", label=LABEL, half_life=_scale(step, 1.5 * entity.population))
    yield Aggregate(entity.by, "count", label=LABEL, half_life=_scale(step, 4 * entity.population))


def _of_pair(by: tuple[str, ...], step: Span, role: tuple[str, ...] = ()) -> Iterator[Aggregate]:
    yield Aggregate(by, "since_last", half_life=Span(1, step.is_time), role=role)
    yield Aggregate(by, "rate", label=LABEL, role=role)


def _of_numbers(run: EventRun, entities: list[Repeats], least: float) -> Iterator[Aggregate]:
    """Those that an entity's past tells most about, and that the model relies on."""
    found = []
    for entity, (name, values) in product(entities, run.numbers.items()):
        by_chance = CHANCE / math.sqrt(min(len(entity.rows), MOST_COMPARED) + 1)
        steadiness = entity.steadiness(values) if entity.changes(values) else 0.0
        if steadiness > max(least, by_chance):
            weight = run.reliance[name] + 1 / len(run.numbers)
            found.append((-steadiness * weight, entity.by, name, steadiness))
    for _, by, name, steadiness in sorted(found)[:MOST_NUMBERS]:
        low, median, high = np.nanquantile(run.numbers[name], [0, 0.5, 0.9], method="lower")
        is_amount = low >= 0 and high > 1.5 * median > 0
        usual = Aggregate(by, "ratio" if is_amount else "difference", name, last=USUAL)
        yield replace(usual, is_watched=steadiness > STEADY)
        yield replace(usual, recent=RECENT)


def _step(times: Floats) -> Span:
    """The usual time from one event to the next; or one event, where most have no time."""
    ordered = np.sort(times[~np.isnan(times)])
    if 2 * len(ordered) <= len(times):
        return Span(1)
    tenth = len(ordered) // 10  # at each end, as some may be wild
    return Span(float(ordered[-1 - tenth] - ordered[tenth]) / (0.8 * len(times)), True)


def _scale(step: Span, events: float) -> Span:
    """The round length that is nearest to that of so many events."""
    length = step.length * max(events, 1)
    scales = TIME_SCALES if step.is_time else EVENT_SCALES
    return min(scales, key=lambda scale: max(scale.length / length, length / scale.length))
