"""The forwarder within a worker.

Only the owner of the first partition runs it: merging by time needs one reader of every source.
"""

import asyncio
from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from granulo.pipeline.forwarding.forwarder import Forwarder, Job
from granulo.pipeline.forwarding.routes import ByField, ToOneStream
from granulo.pipeline.tasks import end
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.watchdog import Signs


class Sources(Collector):
    def __init__(self, settings: WorkerSettings, on_expired: Callable[[int], None]) -> None:
        own = settings.topics
        self._topics = dict.fromkeys(own.sources, False) | dict.fromkeys(own.labels, True)
        route = (
            ByField(settings, settings.readers())
            if settings.stream_path
            else ToOneStream(settings.prefix)
        )
        job = Job(self._topics, route, settings.start_from, settings.stall_seconds / 2, on_expired)
        self._forwarder = Forwarder(settings, job)
        self._task: asyncio.Task[None] | None = None

    async def keep(self, is_ours: bool) -> None:
        """Start or stop it, and raise what it failed with."""
        if self._task and (self._task.done() or not is_ours):
            task, self._task = self._task, None
            await end(task)
        if is_ours and self._topics and not self._task:
            self._task = asyncio.create_task(self._forwarder.run())

    def signs_of_life(self) -> Signs:
        problem = (
            f"The topics {', '.join(self._topics)} can't be read. Check that they exist, and that "
            "each of their partitions has a leader"
        )
        return {problem: self._forwarder.sign_of_life} if self._task else {}

    def collect(self) -> Iterator[Metric]:
        lag = GaugeMetricFamily(
            "granulo_source_lag_records",
            "Offsets of the user's own topics not yet copied.",
            labels=["topic", "partition"],
        )
        copied = CounterMetricFamily(
            "granulo_source_offsets",
            "Offsets of those topics copied.",
            labels=["topic", "partition"],
        )
        for source, records in self._forwarder.lags.items():
            labels = [source.topic, str(source.partition)]
            lag.add_metric(labels, records)
            copied.add_metric(labels, self._forwarder.copied_offsets[source])
        yield from (lag, copied)
