"""What a worker does with the partitions that it owns: open, apply, checkpoint, release."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest

import faust
from aiokafka.errors import KafkaError

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.kafka.topics import Topic
from granulo.pipeline.outputs import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.checkpoints import newest_writer
from granulo.pipeline.storage.model_files import read_warm_starts
from granulo.pipeline.worker.faust_internals import Fetch, consumer_thread
from granulo.pipeline.worker.input_log import InputLog
from granulo.pipeline.worker.metrics import WorkerMetrics
from granulo.pipeline.worker.model_table import ModelTable
from granulo.pipeline.worker.outbox import Outbox
from granulo.pipeline.worker.partition import QUIET_SECONDS, Partition
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.watchdog import Signs

log = logging.getLogger(__name__)

CHECKPOINT_BYTES_PER_SECOND = 10e6  # a large checkpoint puts off the next
COMMIT_SECONDS = 5
# An HTTP request takes several turns of the event loop, and each would wait out another fetch.
LONG_STEP_SECONDS, BREATHER_SECONDS = 0.1, 0.002


class PartitionManager:
    def __init__(
        self,
        app: faust.App,
        settings: WorkerSettings,
        topics: Mapping[str, Topic],
        readers: Readers,
    ) -> None:
        self._app = app
        self._settings = settings
        self._names = settings.topic_names
        self._topic_id = topics[self._names.events].id
        self._saved_models = read_warm_starts(settings)
        self._readers = readers
        self._source = InputLog(app, self._names.events)
        self._outbox = Outbox(app, topics)
        self._table = ModelTable(app, self._names.changelog, self._outbox)
        self._partitions: dict[int, Partition] = {}
        self._opened_in: int | None = None  # the rebalance whose partitions are open
        self._state = asyncio.Lock()  # held while a processor is ahead of its outputs
        self._checkpointing = asyncio.Lock()
        self._checkpoint_due = 0.0
        self._applied_at = 0.0
        self._reported_splits: set[str] = set()
        self._is_closed = False
        self.metrics = WorkerMetrics(self._partitions, self._source, settings.metrics_streams)

    @property
    def is_ready(self) -> bool:
        is_open = self._opened_in == self._app.rebalancing_count and not self._is_closed
        return is_open and not self._app.rebalancing

    def owns(self, partition: int) -> bool:
        return partition in self._partitions and not self._is_closed

    def signs_of_life(self) -> Signs:
        if not self.is_ready:
            problem = (
                f"The worker could not join group {self._settings.worker_group} and restore its "
                f"models. Check that Kafka is running, and {self._names.changelog} has its leaders"
            )
            recovered = consumer_thread(self._app).changelog_fetches
            return {problem: (recovered, len(self._partitions), self._applied_at)}
        problem = "can't be read. Check that Kafka is running and that the partition has a leader"
        return {
            f"Partition {number} of {self._names.events} {problem}": (
                self._source.sign_of_life(
                    number, progress=(self._applied_at, self._readers.lookups)
                )
            )
            for number in self._partitions
        }

    async def apply(self, fetch: Fetch) -> None:
        """Process a fetch, or drop it: opening a partition or finding a gap fetches it again."""
        async with self._state:
            partition = self._partitions.get(fetch.partition)
            if partition is None or not self.is_ready:
                return
            if await partition.follows_on(fetch):
                with self._all_or_abandon():
                    await self._process(partition, fetch)

    async def attend(self) -> None:
        """Do whatever is due. Call this often."""
        self._outbox.check()
        if self.is_ready:
            async with self._state:
                is_idle = time.monotonic() - self._applied_at > QUIET_SECONDS
                for partition in list(self._partitions.values()):
                    if self.is_ready:
                        self.metrics.expired_offsets.inc(await partition.catch_up_if_quiet(is_idle))
            if time.monotonic() >= self._checkpoint_due:
                await self.checkpoint()
        elif self._app.rebalancing_count and not (self._app.rebalancing or self._is_closed):
            await self._open_assigned()

    async def checkpoint(self) -> None:
        """Confirm the outputs, store the state that produced them, and only then commit."""
        async with self._checkpointing:
            async with self._state:
                due = [p for p in self._partitions.values() if not p.is_saved]
                if not due:
                    return
                with self._all_or_abandon():
                    # Thousands of streams take seconds, during which the metrics port must answer.
                    plans = await asyncio.to_thread(
                        lambda: [partition.plan_checkpoint() for partition in due]
                    )
                offsets = {partition.number: partition.processor.offset for partition in due}

            with self._all_or_abandon():
                await self._outbox.confirm()
                for writes in zip_longest(*plans, fillvalue={}):
                    await self._table.write(dict(zip(offsets, writes, strict=True)))

            size = sum(
                len(value or b"") for plan in plans for writes in plan for value in writes.values()
            )
            pause = max(self._settings.checkpoint_seconds, size / CHECKPOINT_BYTES_PER_SECOND)
            self._checkpoint_due = time.monotonic() + pause
            self.metrics.checkpoints.inc()
            self.metrics.checkpoint_bytes.set(size)
            self.metrics.note_stored(offsets)
            self._report_splits()
            await self._commit(offsets)

    def close(self) -> None:
        """Take no more records. What has been applied can still be stored."""
        self._is_closed = True

    def abandon(self) -> None:
        """After a failure, the state may be ahead of what was published: never store it."""
        self._is_closed = True
        self._partitions.clear()

    def release_unassigned(self) -> None:
        self.metrics.rebalances.inc()
        self.metrics.read_streams()
        for number in self._partitions.keys() - self._source.assigned(self._names.events):
            del self._partitions[number]

    @contextmanager
    def _all_or_abandon(self) -> Iterator[None]:
        """Faust cancels its tasks when it crashes, and half a step must not be stored then."""
        try:
            yield
        except BaseException:
            self.abandon()
            raise

    async def _process(self, partition: Partition, fetch: Fetch) -> None:
        expired = await partition.advance_to(fetch.records[0].offset)
        self.metrics.expired_offsets.inc(expired)
        records = iter(fetch.records)
        while partition.processor.offset <= fetch.records[-1].offset:
            if not self.is_ready:
                partition.leave_fetch_unfinished()
                return
            started = time.monotonic()
            await self._publish(partition.number, partition.stepper.step(records))
            self._applied_at = time.monotonic()
            if self._applied_at - started > LONG_STEP_SECONDS:
                await asyncio.sleep(BREATHER_SECONDS)
        self.metrics.note_applied(fetch)

    async def _publish(self, partition: int, outputs: Outputs) -> None:
        for topic, published in (
            (self._names.predictions, outputs.predictions),
            (self._names.alerts, outputs.alerts),
            (self._names.dead_letters, outputs.dead_letters),
        ):
            await self._outbox.send(topic, partition, published.with_headers())
        for cause, count in outputs.refusals.items():
            self.metrics.dead_letters.labels(cause).inc(count)

    async def _open_assigned(self) -> None:
        rebalance = self._app.rebalancing_count
        numbers = self._source.assigned(self._names.events)
        if numbers != self._source.assigned(self._names.changelog):
            raise PipelineError(
                f"Topics {self._names.events} and {self._names.changelog} no longer have the same "
                "partitions. Start the worker again, and it will match them."
            )
        # Read at once, before another rebalance can change the table.
        tables = {number: self._table.read(number) for number in sorted(numbers)}
        for number, table in tables.items():
            partition = self._partitions.get(number)
            if partition is None or newest_writer(table) != partition.writer.id:
                processor = Processor(
                    self._settings, number, saved=self._saved_models, readers=self._readers
                )
                partition = await Partition.open(
                    processor, table, self._source, self._topic_id, self._settings
                )
            if self._app.rebalancing_count != rebalance or self._is_closed:
                return
            self._partitions[number] = partition
        async with self._state:
            for partition in list(self._partitions.values()):
                await partition.rewind()
            self._opened_in = rebalance
            stored = {n: p.processor.offset for n, p in self._partitions.items() if p.is_saved}
        if stored:
            await self._commit(stored)  # a crash or an operator may have left them elsewhere
        await self.checkpoint()  # a new partition's starting point must outlive a crash
        log.info("Serving partitions %s of %s", sorted(numbers), self._names.events)

    async def _commit(self, offsets: Mapping[int, int]) -> None:
        """The group's offsets only show the lag to Kafka's tools, so a failure harms nothing."""
        try:
            await asyncio.wait_for(self._source.commit(offsets), COMMIT_SECONDS)
        except (KafkaError, TimeoutError) as error:
            log.info("The group's offsets were not committed: %s", type(error).__name__)

    def _report_splits(self) -> None:
        for name in set(self.metrics.split_streams()) - self._reported_splits:
            self._reported_splits.add(name)
            log.warning(
                "Key %s has reached more than one partition, and has separate models on each. "
                "Give all its producers the same partitioner.",
                quoted(name),
            )
