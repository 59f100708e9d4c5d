"""Reading topics, and writing each record to the events topic at least once, in order.

An offset is committed only when every copy before it has been acknowledged, and a partition has one
batch on its way at a time. So no failure leaves a hole, which the dropping of repeats relies on.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, closing, suppress
from typing import Any, NamedTuple

import kafka.errors
import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, OffsetOutOfRangeError
from kafka import KafkaAdminClient

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.copies import shortened_copy, wrap
from granulo.pipeline.formats.readers import fetch_schemas
from granulo.pipeline.forwarding.merge import Queue, take_in_order
from granulo.pipeline.forwarding.routes import EVERYWHERE, Route
from granulo.pipeline.kafka.cluster import RIGHTS, ClusterSettings
from granulo.pipeline.kafka.group import ask_coordinator
from granulo.pipeline.kafka.topics import Topic, describe_all, is_same_topic
from granulo.pipeline.kafka.writing import TopicWriter

log = logging.getLogger(__name__)

POLL_MS = 200
FETCH_BYTES = 2**19  # of a partition. Each round also costs a look at the topics
LOOK_SECONDS = 1  # between commits, and between looks at quiet topics
RENEW_SECONDS = 60  # so that a quiet partition's offset never expires
COMMIT_SECONDS = 5
COPY_CODECS = "zstd", "gzip", "none"  # Event Hubs takes only gzip, or on its standard tier none


class Job(NamedTuple):
    topics: Mapping[str, bool]  # whether each holds labels
    route: Route
    start_from: str = "earliest"  # where the group has no offsets at all
    patience: float = 60  # in seconds, with the registry
    on_expired: Callable[[int], None] = lambda _: None  # given offsets that were deleted unread


class Forwarder:
    def __init__(self, settings: ClusterSettings, job: Job) -> None:
        self.lags: dict[TopicPartition, int] = {}
        self.copied_offsets = Counter[TopicPartition]()  # by this process
        self._progress = 0  # rises unless a partition that has more to give stays silent
        self._settings, self._job = settings, job
        self._events, self._group = settings.topic_names.events, settings.source_group
        codecs = settings.topics.codecs(COPY_CODECS)
        self._writer = TopicWriter(self._events, codecs, shortened_copy)

    @property
    def sign_of_life(self) -> int:
        readers = self._job.route.readers
        return self._progress + (readers.lookups if readers else 0)

    async def run(self) -> None:
        """Until it is cancelled. It starts over when a topic is grown, cut or made again."""
        options = self._settings.client_options()
        try:
            with closing(await asyncio.to_thread(KafkaAdminClient, **options)) as admin:
                while True:
                    topics = await self._look(admin)
                    if self._events in topics and len(topics) > 1:
                        with suppress(OffsetOutOfRangeError):
                            await self._copy_until_changed(admin, topics)
                    else:
                        await asyncio.sleep(LOOK_SECONDS)
        except (GroupAuthorizationFailedError, kafka.errors.GroupAuthorizationFailedError):
            problem = f"This user lacks the right Read on group {self._group}."
            raise PipelineError(f"{problem} {RIGHTS}") from None
        except (KafkaError, kafka.errors.KafkaError) as error:
            raise PipelineError(
                f"Copying {', '.join(self._job.topics)} into {self._events} failed: {error!r}. "
                "Nothing is lost: fix the cause, and it resumes when it is started again."
            ) from error

    async def _look(self, admin: KafkaAdminClient) -> dict[str, Topic]:
        """Those that exist. It waits while Kafka is away."""
        while True:
            try:
                return await asyncio.to_thread(describe_all, admin, self._events, *self._job.topics)
            except kafka.errors.KafkaError:
                await asyncio.sleep(LOOK_SECONDS)

    async def _copy_until_changed(self, admin: KafkaAdminClient, topics: dict[str, Topic]) -> None:
        options = {"bootstrap_servers": self._settings.broker}
        options |= self._settings.security.async_client_options()
        consumer = AIOKafkaConsumer(
            **options,
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=POLL_MS,
            max_partition_fetch_bytes=FETCH_BYTES,
        )
        producer = AIOKafkaProducer(**options, enable_idempotence=True)
        async with AsyncExitStack() as stack:
            for client in consumer, producer:
                stack.push_async_callback(client.stop)  # also one that is cancelled as it starts
                await client.start()
            queues = {
                TopicPartition(name, number): Queue(name, number, is_label)
                for name, is_label in self._job.topics.items()
                if (topic := topics.get(name))
                for number in range(topic.partitions)
            }
            consumer.assign(list(queues))
            copied = await self._resume(admin, consumer, topics)
            if not await self._commit(consumer, copied, topics):
                return  # a late start that a crash forgot would skip what came since
            sources = ", ".join(sorted(topics.keys() - {self._events}))
            log.info("Copying %s into %s", sources, self._events)
            committed, due_at = copied, time.monotonic()
            committed_at = due_at
            try:
                while True:
                    has_fetched = await self._fetch(consumer, queues)
                    if is_due := time.monotonic() - due_at > LOOK_SECONDS:
                        due_at = time.monotonic()
                    # A fetch goes by name, so only a look after it shows which topic it was from.
                    if (has_fetched or is_due) and await self._look(admin) != topics:
                        return
                    await self._send(producer, queues, topics)
                    before, copied = copied, await self._positions(consumer, queues)
                    self.copied_offsets.update({tp: at - before[tp] for tp, at in copied.items()})
                    if is_due and (copied != committed or due_at - committed_at > RENEW_SECONDS):
                        await self._commit(consumer, copied, topics)
                        committed, committed_at = copied, due_at
            finally:
                self.lags = {}
                await self._commit(consumer, copied, topics)

    async def _resume(
        self, admin: KafkaAdminClient, consumer: AIOKafkaConsumer, topics: dict[str, Topic]
    ) -> dict[TopicPartition, int]:
        tps, starts = list(consumer.assignment()), {}
        commits = await asyncio.to_thread(
            ask_coordinator, lambda: admin.list_group_offsets(self._group)[self._group]
        )
        firsts, ends = await consumer.beginning_offsets(tps), await consumer.end_offsets(tps)
        for tp in tps:
            commit, topic_id = commits.get(tuple(tp)), topics[tp.topic].id
            if commit and commit.offset >= 0 and is_same_topic(commit.metadata or "", topic_id):
                starts[tp] = commit.offset if commit.offset <= ends[tp] else firsts[tp]
            else:
                skips_past = self._job.start_from == "latest" and not commits
                starts[tp] = ends[tp] if skips_past else firsts[tp]
            if starts[tp] < firsts[tp]:
                log.error(
                    "Kafka deleted %d offsets of %s partition %d before they were read. Raise the "
                    "topic's retention.",
                    *(firsts[tp] - starts[tp], *tp),
                )
                self._job.on_expired(firsts[tp] - starts[tp])
                starts[tp] = firsts[tp]
            consumer.seek(tp, starts[tp])
        return starts

    async def _fetch(self, consumer: AIOKafkaConsumer, queues: dict[TopicPartition, Queue]) -> bool:
        empty = [tp for tp, queue in queues.items() if not queue.records]
        needs_more = len(empty) == len(queues) or any(queues[tp].has_more for tp in empty)
        fetched = await consumer.getmany(*empty, timeout_ms=POLL_MS * needs_more) if empty else {}
        for tp, records in fetched.items():
            queues[tp].fill(records)
        for tp, queue in queues.items():
            # Not the end of the log, or an open transaction would hold up every other partition.
            end, position = consumer.last_stable_offset(tp), await consumer.position(tp)
            queue.has_more = end is None or position < end
        self._progress += bool(fetched) or not any(queue.has_more for queue in queues.values())
        return bool(fetched)

    async def _send(
        self,
        producer: AIOKafkaProducer,
        queues: dict[TopicPartition, Queue],
        topics: dict[str, Topic],
    ) -> None:
        if not (records := take_in_order(queues.values())):
            return
        route, partitions = self._job.route, topics[self._events].partitions
        if route.readers:
            await fetch_schemas(route.readers, records, self._job.patience)
        keys, targets = route(records, partitions)
        copies = wrap(records, {name: topic.id for name, topic in topics.items()}, keys)

        async def send(partition: int) -> None:
            is_own = (targets == partition) | (targets == EVERYWHERE)
            await self._writer.write(producer, partition, copies[is_own])
            self._progress += 1

        reached = range(partitions) if EVERYWHERE in targets else np.unique(targets).tolist()
        for outcome in await asyncio.gather(*map(send, reached), return_exceptions=True):
            if outcome:
                raise outcome

    async def _positions(
        self, consumer: AIOKafkaConsumer, queues: dict[TopicPartition, Queue]
    ) -> dict[TopicPartition, int]:
        """Of the first record in each partition that has not been copied."""
        positions = {
            tp: int(queue.records.offsets[0]) if queue.records else await consumer.position(tp)
            for tp, queue in queues.items()
        }
        self.lags = {tp: max((consumer.highwater(tp) or 0) - at, 0) for tp, at in positions.items()}
        return positions

    async def _commit(
        self, consumer: Any, offsets: dict[TopicPartition, int], topics: dict[str, Topic]
    ) -> bool:
        """Its note has the topic's id. After the first, one that fails only makes for repeats."""
        noted = {tp: (offset, topics[tp.topic].id) for tp, offset in offsets.items()}
        try:
            await asyncio.wait_for(consumer.commit(noted), COMMIT_SECONDS)
        except GroupAuthorizationFailedError:
            raise
        except (KafkaError, TimeoutError) as error:
            log.info("Group %s took no offsets: %s", self._group, type(error).__name__)
            return False
        return True
