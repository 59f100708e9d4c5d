"""The metrics of streams, in a bounded number of series.

They are read from the live streams at scrape time. So they cost nothing per event, and the gauges
of a stream that has moved to another worker vanish from this one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from pipeline.stream import Stream

OVERFLOW = "(other)"
TENURE_SECONDS = 900  # of idleness, before a stream's name gives way to another's


class Family(NamedTuple):
    labels: list[str]  # after `stream`
    help: str


COUNTERS = {
    "events": Family([], "Events with features that were accepted."),
    "scored": Family(["model"], "Predictions whose label has come. Baselines are models here."),
    "correct": Family(["model"], "Scored predictions that were right."),
    "outliers": Family(["model"], "Events flagged as outliers."),
    "granules_made": Family(["model"], "Granules created."),
    "granules_pruned": Family(["model"], "Granules removed, for any reason."),
    "granules_evicted": Family(["model"], "Granules removed to keep within the budget."),
    "late_labels": Family(["outcome"], "Waits for a label or for an event, by how they ended."),
    "categories_crowded_out": Family([], "Categories that lost their column or found none."),
}
GAUGES = {
    "accuracy_ratio": Family(["model"], "Accuracy over the last 1,000 scored predictions."),
    "granules": Family(["model"], "Granules held."),
    "waiting_events": Family([], "Events that wait for their label."),
}

Series = tuple[str, ...]  # a metric, then the values of its labels
Readings = Counter[Series]


def _totals(stream: Stream) -> Readings:
    totals: Readings = Counter()
    totals["events",] = stream.events
    totals["categories_crowded_out",] = stream.space.crowded_out
    for outcome in ("joined", "expired", "duplicate", "orphan"):
        totals["late_labels", outcome] = stream.waiting.outcomes[outcome]
    for name, score in stream.panel.scores().items():
        totals["scored", name], totals["correct", name] = score.scored, score.correct
    for member in stream.panel.members:
        census = member.model.census()
        totals["outliers", member.name] = member.outliers
        totals["granules_made", member.name] = census.made
        totals["granules_pruned", member.name] = census.made - census.held
        totals["granules_evicted", member.name] = census.evicted
    return totals


def _levels(stream: Stream) -> Readings:
    levels: Readings = Counter()
    levels["waiting_events",] = len(stream.waiting)
    for name, score in stream.panel.scores().items():
        levels["recently_scored", name] = score.recently_scored
        levels["recently_correct", name] = score.recently_correct
    for member in stream.panel.members:
        levels["granules", member.name] = member.model.census().held
    return levels


@dataclass
class Watch:
    """A stream as it was last read."""

    offset: int = -1
    totals: Readings = field(default_factory=Counter)
    levels: Readings = field(default_factory=Counter)


class StreamMetrics:
    def __init__(self, named_streams: int) -> None:
        self._most_names = named_streams
        self._active_at: dict[str, float] = {}  # the streams that have series of their own
        self._watches: dict[Stream, Watch] = {}
        self._counted: defaultdict[str, Readings] = defaultdict(Counter)

    def start_from(self, restored: Iterable[Stream]) -> None:
        """Counters count this process's work, and not what a stream did before it was stored."""
        for stream in restored:
            self._watches[stream] = Watch(stream.last_offset, _totals(stream), _levels(stream))
            if len(self._active_at) < self._most_names:
                self._active_at.setdefault(stream.name, -math.inf)
            zeros = dict.fromkeys(self._watches[stream].totals, 0)
            self._counted[self._label(stream)].update(zeros)

    def update(self, streams: Iterable[Stream], now: float) -> None:
        """Read the streams that have changed, and forget those that are no longer given."""
        self._watches = {stream: self._watches.get(stream) or Watch() for stream in streams}
        changed = [s for s, watch in self._watches.items() if watch.offset != s.last_offset]
        self._give_names([stream.name for stream in changed], now)
        for stream in changed:
            totals, counted = _totals(stream), self._counted[self._label(stream)]
            counted.update(totals)
            counted.subtract(self._watches[stream].totals)
            self._watches[stream] = Watch(stream.last_offset, totals, _levels(stream))

    def families(self) -> Iterator[Metric]:
        levels: defaultdict[str, Readings] = defaultdict(Counter)
        for stream, watch in self._watches.items():
            levels[self._label(stream)].update(watch.levels)
        yield from _families(CounterMetricFamily, COUNTERS, self._counted)
        yield from _families(GaugeMetricFamily, GAUGES, {k: _gauges(v) for k, v in levels.items()})

    def _label(self, stream: Stream) -> str:
        return stream.name if stream.name in self._active_at else OVERFLOW

    def _give_names(self, active: list[str], now: float) -> None:
        self._active_at |= {name: now for name in active if name in self._active_at}
        idle = [name for name, then in self._active_at.items() if now - then > TENURE_SECONDS]
        for name in active:
            if name not in self._active_at and len(self._active_at) >= self._most_names:
                if not idle:
                    return
                displaced = idle.pop()
                del self._active_at[displaced]
                self._counted.pop(displaced, None)
            self._active_at[name] = now


def _gauges(levels: Readings) -> dict[Series, float]:
    accuracy = {
        ("accuracy_ratio", *labels): levels["recently_correct", *labels] / scored
        for (metric, *labels), scored in levels.items()
        if metric == "recently_scored" and scored
    }
    return {series: level for series, level in levels.items() if series[0] in GAUGES} | accuracy


def _families(
    kind: type[CounterMetricFamily] | type[GaugeMetricFamily],
    definitions: dict[str, Family],
    by_stream: Mapping[str, Mapping[Series, float]],
) -> Iterable[Metric]:
    families = {
        name: kind(f"granulo_{name}", family.help, labels=["stream", *family.labels])
        for name, family in definitions.items()
    }
    for stream, readings in by_stream.items():
        for (metric, *labels), value in readings.items():
            families[metric].add_metric([stream, *labels], float(value))
    return families.values()
