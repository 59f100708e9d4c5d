"""What a worker does with the partitions that it owns: open, apply, checkpoint, release."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from functools import partial

import faust
from aiokafka.errors import KafkaError

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.kafka.topics import Topic
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import newest_writer
from granulo.pipeline.storage.model_files import read_warm_starts, that_fit
from granulo.pipeline.worker.checkpointing import Checkpointer
from granulo.pipeline.worker.faust_internals import Fetch, consumer_thread
from granulo.pipeline.worker.input_log import InputLog
from granulo.pipeline.worker.metrics import WorkerMetrics
from granulo.pipeline.worker.model_table import ModelTable
from granulo.pipeline.worker.outbox import Outbox
from granulo.pipeline.worker.partition import QUIET_SECONDS, Partition, explaining_damage
from granulo.pipeline.worker.rollout import Rollout
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.steps import BREATHER_SECONDS, SLICE_SECONDS
from granulo.pipeline.worker.warm_starts import unmet_names
from granulo.pipeline.worker.watchdog import Signs

log = logging.getLogger(__name__)

COMMIT_SECONDS = 5
IDLE_SECONDS = 30  # without input; then all the snapshots are brought up to date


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
        self._outbox = Outbox(app, settings, topics)
        self._table = ModelTable(app, self._names.changelog, self._outbox)
        self._partitions: dict[int, Partition] = {}
        self._opened_in: int | None = None  # the rebalance whose partitions are open
        self._rollout = Rollout(settings)
        self._states = defaultdict[int, asyncio.Lock](asyncio.Lock)  # held amid a step
        self._turn = asyncio.Lock()  # it goes round the partitions that have work
        self._applying: set[int] = set()  # the partitions that are amid a fetch
        self._checkpointing = asyncio.Lock()
        self._checkpointer = Checkpointer(
            settings, self._partitions, self._states, self._outbox, self._table
        )
        self._applied_at = 0.0
        self._unrested = 0.0  # seconds of work since the last breather
        self._reported_splits: set[str] = set()
        self._watches_warm_starts = bool(settings.warm_start)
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

    def set_full(self, partition: int, is_full: bool) -> None:
        self._source.set_full(partition, is_full)

    async def apply(self, fetch: Fetch) -> None:
        """Process a fetch, or drop it: opening a partition or finding a gap fetches it again."""
        self._applying.add(fetch.partition)
        try:
            await self._apply(fetch)
        finally:
            self._applying.remove(fetch.partition)

    async def _apply(self, fetch: Fetch) -> None:
        number, offsets = fetch.partition, fetch.records.offsets
        async with self._states[number]:
            partition = self._partitions.get(number)
            if partition is None or not self.is_ready or not await partition.follows_on(fetch):
                return
            self.metrics.expired_offsets.inc(await partition.advance_to(int(offsets[0])))
        opened_in = self._opened_in
        while partition.processor.offset <= offsets[-1]:
            async with self._states[number]:
                if self._opened_in != opened_in:  # it has been rewound, or has another processor
                    return
                if not self.is_ready:
                    partition.leave_fetch_unfinished()
                    return
                with self._all_or_abandon(), explaining_damage(number, self._settings):
                    await self._step(partition, fetch.records)
                    await self._take_snapshots(partition)
        self.metrics.note_applied(fetch)

    async def attend(self) -> None:
        """Do whatever is due. Call this often."""
        self._outbox.check()
        if self.is_ready:
            is_idle = time.monotonic() - self._applied_at > QUIET_SECONDS
            for number, partition in list(self._partitions.items()):
                if self.is_ready and number not in self._applying:
                    async with self._states[number]:
                        self.metrics.expired_offsets.inc(await partition.catch_up_if_quiet(is_idle))
                        with self._all_or_abandon(), explaining_damage(number, self._settings):
                            await self._unpack(partition)
                            await self._take_snapshots(partition)
            if self._checkpointer.is_due:
                await self.checkpoint()
        elif self._app.rebalancing_count and not (self._app.rebalancing or self._is_closed):
            await self._open_assigned()

    async def checkpoint(self) -> None:
        """Confirm the outputs, store the state that produced them, and only then commit."""
        async with self._checkpointing:
            with self._all_or_abandon():
                written = await self._checkpointer.write()
            if written:
                self.metrics.checkpoints.inc()
                self.metrics.checkpoint_bytes.set(written.size)
                self.metrics.note_stored(written.offsets)
                self._report_splits()
                self._report_warm_starts()
                await self._commit(written.offsets)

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

    async def _step(self, partition: Partition, records: Records) -> None:
        slices, step, is_last = partition.stepper.slices(records), list[Outputs](), False
        while not is_last:
            async with self._turn:
                outputs, seconds, is_last = next(slices)
                await self._rest_after(seconds)
            await self._publish(partition.number, outputs)
            step.append(outputs)
        partition.storage.note(step)
        self._applied_at = time.monotonic()

    async def _take_snapshots(self, partition: Partition) -> None:
        """A slice of those that are due, unless a checkpoint is under way. Only between steps."""
        storage, is_idle = partition.storage, time.monotonic() - self._applied_at > IDLE_SECONDS
        storage.add_credit(len(self._partitions) or 1)
        if storage.is_snapshot_due(is_idle):
            async with self._turn:
                seconds, is_free = 0.0, not self._checkpointing.locked()
                while is_free and seconds < SLICE_SECONDS and storage.is_snapshot_due(is_idle):
                    seconds += storage.take_snapshot()
                await self._rest_after(seconds)

    async def _unpack(self, partition: Partition) -> None:
        """A slice of the streams that no record has asked for, since the metrics need them all."""
        if (streams := partition.processor.streams).packed:
            async with self._turn:
                deadline = time.monotonic() + SLICE_SECONDS / 2
                streams.unpack(until=lambda: time.monotonic() > deadline)
                await self._rest_after(SLICE_SECONDS)

    async def _rest_after(self, seconds: float) -> None:
        self._unrested += seconds
        if self._unrested > SLICE_SECONDS / 2:
            self._unrested = 0.0
            await asyncio.sleep(BREATHER_SECONDS)

    async def _publish(self, partition: int, outputs: Outputs) -> None:
        for topic, published in (
            (self._names.predictions, outputs.predictions),
            (self._names.alerts, outputs.alerts),
            (self._names.dead_letters, outputs.dead_letters),
        ):
            if published:
                await self._outbox.send(topic, partition, published)
        for problem, count in outputs.problems.items():
            self.metrics.partition_alerts.labels(problem).inc(count)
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
        self._rollout.note_rebalance()
        for number, found in tables.items():
            partition = self._partitions.get(number)
            if (
                partition is None
                or newest_writer(found.table) != partition.storage.writer.id
                or await self._rollout.has_ended(partition.storage.adopted)
            ):
                create = partial(self._create_processor, number)
                context = self._rollout, self._source, self._topic_id, self._settings
                partition = await Partition.open(number, found, create, *context)
            if self._app.rebalancing_count != rebalance or self._is_closed:
                return
            self._partitions[number] = partition
        async with AsyncExitStack() as locks:
            for number, partition in list(self._partitions.items()):
                await locks.enter_async_context(self._states[number])
                await partition.rewind()
            self._opened_in = rebalance
            stored = {
                n: p.processor.offset for n, p in self._partitions.items() if p.storage.is_saved
            }
        if stored:
            await self._commit(stored)  # a crash or an operator may have left them elsewhere
        await self.checkpoint()  # a new partition's starting point must outlive a crash
        log.info("Serving partitions %s of %s", sorted(numbers), self._names.events)

    def _create_processor(self, number: int, settings: ProcessorSettings) -> Processor:
        saved = self._saved_models
        if settings is not self._settings:  # they are another worker's, and the files are not
            saved = that_fit(saved, settings)
        return Processor(settings, number, saved=saved, readers=self._readers, keeps_journal=True)

    async def _commit(self, offsets: Mapping[int, int]) -> None:
        """The group's offsets only show the lag to Kafka's tools, so a failure harms nothing."""
        try:
            await asyncio.wait_for(self._source.commit(offsets), COMMIT_SECONDS)
        except (KafkaError, TimeoutError) as error:
            log.info("The group's offsets were not committed: %s", type(error).__name__)

    def _report_warm_starts(self) -> None:
        if self._watches_warm_starts:
            streams = {name for p in self._partitions.values() for name in p.processor.streams}
            if problem := unmet_names(self._settings, streams):
                self._watches_warm_starts = False
                log.warning("On this worker, %s", problem)

    def _report_splits(self) -> None:
        for name in set(self.metrics.split_streams()) - self._reported_splits:
            self._reported_splits.add(name)
            log.warning(
                "Key %s has reached more than one partition, and has separate models on each. "
                "Give all its producers the same partitioner.",
                quoted(name),
            )
