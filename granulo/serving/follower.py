"""Keeping a replica of every partition up to date, from the changelog and the events topic.

The replicas take their records on the event loop, in short steps, and requests are answered between
two steps. A replica is restored in a thread, while the one that it replaces still answers.
"""

import asyncio
import logging
import math
import time
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.copies import MOST_VALUE_BYTES
from granulo.pipeline.formats.readers import fetch_schemas
from granulo.pipeline.kafka.consuming import key_of
from granulo.pipeline.kafka.topics import Topic, workers_topic
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.changelog import read_partition
from granulo.pipeline.storage.checkpoints import MANIFEST, WriterId, part_of, read_manifest
from granulo.pipeline.warm_up import warm_up
from granulo.pipeline.worker.batches import compile_transport
from granulo.pipeline.worker.faust_internals import FETCH_WAIT_MS, patch_clients
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.topic_watch import TopicWatch
from granulo.serving.lag import Lag
from granulo.serving.replica import Replica
from granulo.serving.served import Served, Status, in_thread

log = logging.getLogger(__name__)

RETRY_SECONDS, LOOK_SECONDS, WARNING_SECONDS = 1, 0.1, 300
BEHIND_SECONDS = 10  # behind a checkpoint; then loading it is taken to be quicker
FETCH_BYTES = 2**18  # of a partition. Requests wait while they are parsed
REQUEST_TURNS = 5  # of the event loop, from a request's arrival to its answer


class Follower:
    """It holds the replicas, which outlast any failure of Kafka."""

    def __init__(self, settings: WorkerSettings) -> None:
        self.is_ready = False
        self.settings: ProcessorSettings = settings  # until a checkpoint has the workers'
        # They stand in where an earlier release's checkpoint has none, and nothing is stored.
        self._own = settings.model_copy(update={"allow_loss": True})
        self._names = settings.topic_names
        self._replicas: dict[int, Replica] = {}
        self._lags: dict[int, Lag] = {}  # these go on from one replica to the next
        self._connected: set[int] = set()  # those whose records the present consumer fetches
        self._loads = self._disagreements = 0
        self._warned_at: dict[str, float] = {}  # when each warning was last given
        warm_up(settings)
        compile_transport()
        patch_clients([self._names.events], max(settings.limits.record_bytes, MOST_VALUE_BYTES))

    def find(self, name: str) -> Served | None:
        """Of a key that has moved, this finds the stream that had the last event."""
        live = max(
            self._replicas.values(),
            key=lambda one: (one.activity.of(name), name in one.processor.streams),
        )
        if name not in live.processor.streams:
            return None
        return Served(live.previewer(name), self._lags[live.number].as_of, live.processor.offset)

    def two_names(self) -> list[str]:
        names = set[str]()
        for replica in self._replicas.values():
            for name in filter(self.find, replica.processor.streams):
                if len(names := names | {name}) == 2:
                    return list(names)
        return list(names)

    def status(self) -> Status:
        streams = {number: len(one.processor.streams) for number, one in self._replicas.items()}
        as_of = min((self._lags[n].as_of for n in streams if streams[n]), default=None)
        lag = sum(self._lags[number].records for number in streams)
        return Status(sum(streams.values()), self._loads, as_of, lag, self._disagreements)

    async def follow(self) -> None:
        while True:
            try:
                names = self._names.changelog, self._names.events
                topics = {n: await in_thread(workers_topic, self._own, n) for n in names}
                await self._follow_until_changed(topics)
            except (PipelineError, KafkaError) as error:
                self._warn("The workers can't be followed for now", error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _follow_until_changed(self, topics: dict[str, Topic]) -> None:
        numbers = range(min(topic.partitions for topic in topics.values()))
        consumer = AIOKafkaConsumer(
            **self._own.security.async_client_options(),
            bootstrap_servers=self._own.broker,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_partition_fetch_bytes=FETCH_BYTES,
        )
        self._connected = set()
        try:
            await consumer.start()
            consumer.assign(tps := [TopicPartition(name, n) for name in topics for n in numbers])
            for tp in tps:
                consumer.seek(tp, 0)  # or the fetcher would look for a group's offset
            consumer.pause(*tps)
            events = topics[self._names.events]
            with TopicWatch(self._own, topics) as watch:
                restoring = asyncio.create_task(self._restore(consumer, numbers, events.id))
                try:
                    while not (restoring.done() or watch.problem):
                        await self._fetch(consumer)
                        await self._apply(consumer)
                finally:
                    restoring.cancel()
            if restoring.done():
                restoring.result()
            log.info("The topics have changed, so the checkpoints are read again.")
        finally:
            await consumer.stop()

    async def _restore(self, consumer: AIOKafkaConsumer, numbers: range, topic_id: str) -> None:
        """Give each partition a new replica at first, and whenever its own is outdated."""
        took = dict.fromkeys(numbers, 0.0)  # seconds, the last time
        for number in self._replicas.keys() - numbers:
            del self._replicas[number]
        while True:
            for number in numbers:
                if self._needs_replica(number, patience=BEHIND_SECONDS + 2 * took[number]):
                    started, old = time.monotonic(), self._replicas.get(number)
                    try:
                        self._connect(consumer, await in_thread(self._load, number, topic_id))
                    except PipelineError as error:
                        self._warn(f"The checkpoint of partition {number} can't be read", error)
                        await asyncio.sleep(RETRY_SECONDS)
                    took[number] = time.monotonic() - started
                    if old and old is not self._replicas[number]:
                        await _free(old)
                        await asyncio.sleep(took[number])  # so that it never takes all the time
            self.is_ready |= len(self._connected) == len(numbers) and all(
                self._lags[n].has_caught_up or not self._replicas[n].is_following for n in numbers
            )
            await asyncio.sleep(LOOK_SECONDS)

    def _needs_replica(self, number: int, patience: float) -> bool:
        if number not in self._connected:
            return True
        is_outdated = (replica := self._replicas[number]).is_outdated(patience)
        if replica.problem:
            self._warn(f"Partition {number} waits for a checkpoint", replica.problem)
        elif is_outdated and replica.is_following:
            self._warn(f"Partition {number} skips to a checkpoint", "it can't keep up")
        return is_outdated

    def _load(self, number: int, topic_id: str) -> Replica:
        return Replica(read_partition(self._own, number), self._own, topic_id)

    def _connect(self, consumer: AIOKafkaConsumer, replica: Replica) -> None:
        if (number := replica.number) in self._connected:
            self._lags[number].as_of = min(self._lags[number].as_of, replica.stored_at)
            self._disagreements += self._replicas[number].has_disagreed
        else:
            self._lags[number] = Lag(replica.stored_at)
        self._replicas[number], self._loads = replica, self._loads + 1
        self._connected.add(number)
        if replica.is_following or replica.processor.streams:
            self.settings = replica.settings
        for topic, offset in (
            (self._names.events, replica.processor.offset),
            (self._names.changelog, replica.changelog_end),
        ):
            consumer.seek(TopicPartition(topic, number), offset)
            consumer.resume(TopicPartition(topic, number))

    async def _fetch(self, consumer: AIOKafkaConsumer) -> None:
        """A partition's next records stay with the consumer until its last have been applied."""
        events, changelog = self._names.events, self._names.changelog
        idle = [n for n in self._connected if not self._replicas[n].pending]
        wanted = [TopicPartition(events, n) for n in idle]
        wanted += [TopicPartition(changelog, n) for n in self._connected]
        wait = FETCH_WAIT_MS * (len(idle) == len(self._connected))
        try:
            fetched = await consumer.getmany(*wanted, timeout_ms=wait)
        except OffsetOutOfRangeError as error:
            for topic, number in error.args[0]:
                if topic == changelog:
                    self._connected.discard(number)
                else:
                    self._replicas[number].stop("Kafka does not have that offset")
                await consumer.seek_to_end(TopicPartition(topic, number))
            return
        # No replica may be replaced before it has been given all that was fetched for it.
        for replica, records in [(self._replicas[tp.partition], r) for tp, r in fetched.items()]:
            if isinstance(records, list):
                self._note_manifests(replica, records)
            elif replica.is_following:
                replica.pending = records
        for replica in [self._replicas[tp.partition] for tp in fetched if tp.topic == events]:
            try:
                if replica.readers:
                    patience = self._own.stall_seconds / 2
                    await fetch_schemas(replica.readers, replica.pending, patience)
            except PipelineError as error:
                replica.stop(str(error))

    def _note_manifests(self, replica: Replica, records: list[Any]) -> None:
        try:
            for record in records:
                if record.value and part_of(key := key_of(record)) == ("", MANIFEST):
                    replica.note_manifest(WriterId.of(key), read_manifest(record.value))
        except PipelineError as error:  # it may be a later release's
            replica.stop(f"its checkpoint can't be read: {error}")

    async def _apply(self, consumer: AIOKafkaConsumer) -> None:
        """The partitions take turns, so that none waits behind another's backlog."""
        for number in list(self._connected):
            if is_busy := bool((replica := self._replicas[number]).pending):
                replica.step()
            tp = TopicPartition(self._names.events, number)
            replica.note_position(await consumer.position(tp))
            if (end := consumer.last_stable_offset(tp)) is not None:
                ended_at = consumer.last_poll_timestamp(tp) / 1000
                self._lags[number].note(replica.processor.offset, end, ended_at)
            for _ in range(REQUEST_TURNS * is_busy):
                await asyncio.sleep(0)

    def _warn(self, what: str, why: object) -> None:
        message, now = f"{what}: {str(why).removesuffix('.')}.", time.monotonic()
        if self._warned_at.get(message, -math.inf) < now - WARNING_SECONDS:
            self._warned_at[message] = now
            log.warning("%s", message)


async def _free(replica: Replica) -> None:
    """A stream refers to itself. The collector would come late, and then hold up every request."""
    while replica.processor.streams:
        await asyncio.sleep(0)  # so a request that has chosen the stream is answered first
        vars(replica.processor.streams.popitem()[1]).clear()
