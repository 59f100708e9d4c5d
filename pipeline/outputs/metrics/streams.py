"""The metrics of streams, in a bounded number of series.

They are read from the live streams at scrape time. So they cost nothing per event, and the gauges
of a stream that has moved to another worker vanish from this one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from granulo.pipeline.outputs.metrics.readings import (
    COUNTERS,
    GAUGES,
    Family,
    Readings,
    Series,
    counters,
    ratios,
    sizes,
)
from granulo.pipeline.stream import Stream

OVERFLOW = "(other)"
SLICE_STREAMS, SHARED_KEYS = 100, 2**12
TENURE_SECONDS = 900  # of idleness, before a stream's name gives way to another's


class LastRead(NamedTuple):
    revision: int | None
    counters: Readings
    sizes: Readings


UNREAD = LastRead(None, {}, {})


class StreamMetrics:
    def __init__(self, named_streams: int) -> None:
        self._most_names = named_streams
        self._active_at: dict[str, float] = {}  # the streams that have series of their own
        self._last: dict[Stream, LastRead] = {}
        self._counted: defaultdict[str, Readings] = defaultdict(lambda: defaultdict(float))

    def update(self, streams: Iterable[Stream], now: float) -> None:
        """Read the streams that have changed, and forget those that are no longer given."""
        for _ in self.updating(streams, now):
            pass

    def updating(self, streams: Iterable[Stream], now: float) -> Iterator[None]:
        """The same, with a break after every few, in which anything may happen."""
        self._last = {stream: self._last.get(stream, UNREAD) for stream in streams}
        changed = [
            stream for stream, last in self._last.items() if last.revision != stream.revision
        ]
        self._give_names([stream.name for stream in changed if stream.revision], now)
        for number, stream in enumerate(changed, start=1):
            if number % SLICE_STREAMS == 0:
                yield
            if stream not in self._last:
                continue
            if len(self._active_at) < self._most_names:  # it has only been restored, and is idle
                self._active_at.setdefault(stream.name, -math.inf)
            before = self._last[stream].counters
            self._last[stream] = LastRead(
                stream.revision, _kept(counters(stream)), _kept(sizes(stream))
            )
            self._count(stream, before, self._last[stream].counters)

    def families(self) -> Iterable[Metric]:
        gauges: defaultdict[str, Readings] = defaultdict(lambda: defaultdict(float))
        named: dict[str, Stream] = {}
        for stream, last in self._last.items():
            label = self._label(stream)
            for series, value in last.sizes.items():
                gauges[label][series] += value
            # Of a key's streams on several partitions, the largest speaks for the ratios.
            if label != OVERFLOW and stream.events >= named.get(label, stream).events:
                named[label] = stream
        for label, stream in named.items():
            gauges[label].update(ratios(stream))
        return [
            *_families(CounterMetricFamily, COUNTERS, self._counted),
            *_families(GaugeMetricFamily, GAUGES, gauges),
        ]

    def _count(self, stream: Stream, before: Readings, after: Readings) -> None:
        label = self._label(stream)
        counted = self._counted[label]
        for series, value in after.items():
            # The features of all the other streams would make a series each.
            is_unbounded = label == OVERFLOW and series[0].endswith("_values")
            counted[(series[0], OVERFLOW) if is_unbounded else series] += value - before.get(
                series, 0
            )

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


def _kept(readings: Readings) -> Readings:
    """Streams share their keys, or a fleet's would hold the garbage collector up at each scrape."""
    return dict(zip(map(_shared, readings), readings.values(), strict=True))


@lru_cache(SHARED_KEYS)
def _shared(series: Series) -> Series:
    return series


def _families(
    kind: type[CounterMetricFamily] | type[GaugeMetricFamily],
    definitions: dict[str, Family],
    by_stream: dict[str, Readings],
) -> Iterable[Metric]:
    families = {
        name: kind(f"granulo_{name}", family.help, labels=["stream", *family.labels])
        for name, family in definitions.items()
    }
    for stream, readings in by_stream.items():
        for (metric, *labels), value in readings.items():
            if metric in families:
                families[metric].add_metric([stream, *labels], value)
    return families.values()
