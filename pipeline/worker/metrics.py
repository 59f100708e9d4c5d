"""The worker's Prometheus metrics. docs/reference/monitoring.md lists them."""

import asyncio
import time
from collections import Counter as Tally
from collections.abc import Iterator, Mapping

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from granulo.pipeline.errors import Cause
from granulo.pipeline.formats.copies import Origins
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.outputs.metrics.streams import StreamMetrics
from granulo.pipeline.strays import STRAY_PROBLEMS
from granulo.pipeline.stream import Stream
from granulo.pipeline.worker.faust_internals import Fetch
from granulo.pipeline.worker.input_log import InputLog
from granulo.pipeline.worker.partition import Partition
from granulo.pipeline.worker.steps import BREATHER_SECONDS

LATENCY_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)


class Latency:
    """A histogram that takes a batch at a time; the client's own takes one value."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(LATENCY_BUCKETS) + 1, np.int64)
        self._sum = 0.0

    def observe(self, records: Records) -> None:
        """A copy counts from its source's timestamp, so the time until it was copied is in."""
        sent_at = Origins().unwrap(records).records.table["timestamp"] / 1000
        seconds = np.maximum(time.time() - sent_at[sent_at > 0], 0)
        buckets = np.searchsorted(LATENCY_BUCKETS, seconds)
        self._counts += np.bincount(buckets, minlength=len(self._counts))
        self._sum += float(seconds.sum())

    def family(self) -> Metric:
        bounds = [*map(str, map(float, LATENCY_BUCKETS)), "+Inf"]
        return HistogramMetricFamily(
            "granulo_latency_seconds",
            "From a source record's Kafka timestamp until its outputs are queued.",
            buckets=list(zip(bounds, self._counts.cumsum().tolist(), strict=True)),
            sum_value=self._sum,
        )


class WorkerMetrics(Collector):
    def __init__(
        self, partitions: Mapping[int, Partition], source: InputLog, named_streams: int
    ) -> None:
        self._partitions = partitions
        self._source = source
        self.streams = StreamMetrics(named_streams)
        self._latency = Latency()
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._unsaved_since: dict[int, float] = {}  # by partition
        self.registry = registry = CollectorRegistry()
        self.dead_letters = Counter(
            "granulo_dead_letters", "Records refused.", ["cause"], registry=registry
        )
        for cause in Cause:
            self.dead_letters.labels(cause)
        self.partition_alerts = Counter(
            "granulo_partition_alerts",
            "Alerts about records that teach no model.",
            ["problem"],
            registry=registry,
        )
        for problem in STRAY_PROBLEMS:
            self.partition_alerts.labels(problem)
        self.expired_offsets = Counter(
            "granulo_expired_offsets", "Input that Kafka deleted unread.", registry=registry
        )
        self.rebalances = Counter(
            "granulo_rebalances", "Assignments of partitions received.", registry=registry
        )
        self.checkpoints = Counter("granulo_checkpoints", "Checkpoints stored.", registry=registry)
        self.checkpoint_bytes = Gauge(
            "granulo_checkpoint_bytes", "What the last checkpoint wrote.", registry=registry
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def note_applied(self, fetch: Fetch) -> None:
        self._latency.observe(fetch.records)
        self._unsaved_since.setdefault(fetch.partition, time.monotonic())

    def note_stored(self, offsets: Mapping[int, int]) -> None:
        for number, offset in offsets.items():
            self._unsaved_since.pop(number, None)
            if number in self._partitions and self._partitions[number].processor.offset > offset:
                self._unsaved_since[number] = time.monotonic()

    def read_streams(self) -> None:
        self.streams.update(self._all_streams(), time.monotonic())

    async def read_streams_ahead(self) -> None:
        """Before a scrape, since thousands at once would hold the predictions up."""
        for _ in self.streams.updating(self._all_streams(), time.monotonic()):
            await asyncio.sleep(BREATHER_SECONDS)

    def _all_streams(self) -> Iterator[Stream]:
        return (s for p in self._partitions.values() for s in p.processor.streams.unpacked.values())

    def split_streams(self) -> list[str]:
        """The keys that have reached more than one of this worker's partitions."""
        names = Tally(name for p in self._partitions.values() for name in p.processor.streams)
        return [name for name, partitions in names.items() if partitions > 1]

    def collect(self) -> Iterator[Metric]:
        self.read_streams()
        yield from self.streams.families()
        yield self._latency.family()
        yield GaugeMetricFamily(
            "granulo_split_streams",
            "Keys that have reached more than one of this worker's partitions.",
            value=len(self.split_streams()),
        )
        now = time.monotonic()
        unsaved = [now - since for n, since in self._unsaved_since.items() if n in self._partitions]
        yield GaugeMetricFamily(
            "granulo_checkpoint_age_seconds",
            "How long the oldest work that is not in a checkpoint has waited.",
            value=max(unsaved, default=0),
        )
        yield GaugeMetricFamily(
            "granulo_state_bytes",
            "The size of this worker's stored state, before compression.",
            value=sum(p.storage.writer.size for p in self._partitions.values()),
        )
        lag = GaugeMetricFamily(
            "granulo_lag_records", "Input offsets not yet applied.", labels=["partition"]
        )
        for number, partition in self._partitions.items():
            if (end := self._source.known_end(number)) is not None:
                lag.add_metric([str(number)], max(end - partition.processor.offset, 0))
        yield lag
