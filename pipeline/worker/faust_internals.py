"""Every use of Faust's and aiokafka's private parts, which is why both are pinned.

Faust's cost is the scheduling of each event, and in a rebalance it drops events without a word. So
this transport hands the agent each fetch as one message, numbered so that a loss shows.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

import aiokafka
import faust
from aiokafka import ConsumerRecord, TopicPartition, client, errors
from aiokafka.consumer import consumer as consumer_module
from aiokafka.consumer import fetcher
from aiokafka.producer import producer as producer_module
from aiokafka.producer.message_accumulator import MessageAccumulator
from aiokafka.producer.transaction_manager import TransactionManager
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.memory_records import MemoryRecords
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, TableT
from mode.threads import WorkerThread

from granulo.pipeline.inputs.records import Records
from granulo.pipeline.kafka.cluster import IDLE_OPTIONS, REQUEST_BYTES
from granulo.pipeline.kafka.writing import REFUSALS
from granulo.pipeline.worker.batches import WHOLE_BATCH_BYTES, Batches, WholeBatch, as_records

FETCH_RECORDS = 20_000  # as a dead letter, even an empty record takes memory
FETCH_WAIT_MS = 250  # a seek has to wait out the fetch before it
BUSY_WAIT_MS = 20  # so does a partition that had no room when that fetch was sent
# For a fetch to be taken, before the others' next goes without its partition.
PREFETCH_SECONDS = 0.005
FETCH_PERIOD_SECONDS = 0.005  # or light traffic would take a whole core, a few records at a time
FRAMING_BYTES = 256  # of a batch in a request, with its topic's name
FAUST_LOG = logging.getLogger("faust")  # its services log under their class's module by default


class Fetch(NamedTuple):
    """Consecutive records of one partition."""

    partition: int
    serial: int  # one more than that of the fetch before, unless there was a seek in between
    records: Records


class _FetchResult(fetcher.FetchResult):  # type: ignore[misc]
    def getall(self, max_records: int | None = None) -> Any:
        """Give an input's `Records`. If they inflate far, the rest come with the next calls."""
        unread: Any = self._partition_records  # type: ignore[has-type]
        if unread is None or type(batches := unread._records) is not Batches:
            return super().getall(max_records)
        if not self.check_assignment(self._topic_partition):
            return []
        pieces, count, first = [], 0, unread.next_fetch_offset
        limit, is_done = batches.inflated + WHOLE_BATCH_BYTES, True
        for piece in unread._records_iterator:
            pieces.append(piece)
            count += piece.size if type(piece) is WholeBatch else 1
            if batches.inflated > limit or count >= FETCH_RECORDS:
                is_done = False
                break
        self._update_position()
        self._partition_records = None if is_done else unread
        return as_records(pieces).from_offset(first)  # a seek may have led into a batch


class _PacedFetcher(fetcher.Fetcher):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, prefetch_backoff=PREFETCH_SECONDS, **kwargs)
        self._due_at: dict[int, float] = {}  # by broker

    def _get_actions_per_node(self, assignment: Any) -> Any:
        self._fetch_max_wait_ms = BUSY_WAIT_MS if self._records else FETCH_WAIT_MS
        return super()._get_actions_per_node(assignment)

    def wake(self) -> None:
        for waiter in self._fetch_waiters:
            self._notify(waiter)

    async def _proc_fetch_request(self, assignment: Any, node_id: int, request: Any) -> Any:
        if (early := self._due_at.get(node_id, 0) - time.monotonic()) > 0:
            try:
                await asyncio.sleep(early)
            except asyncio.CancelledError:
                return False  # as the request itself does, which `close` relies on
        self._due_at[node_id] = time.monotonic() + FETCH_PERIOD_SECONDS
        return await super()._proc_fetch_request(assignment, node_id, request)


def _advance_sequence(manager: Any, tp: TopicPartition, records: int) -> None:
    """aiokafka goes on to negative numbers, where the broker expects 0."""
    manager._sequence_numbers[tp] = (manager._sequence_numbers[tp] + records) % 2**31


class _Accumulator(MessageAccumulator):  # type: ignore[misc]
    def drain_by_nodes(self, ignore_nodes: Any, muted_partitions: Any = frozenset()) -> Any:
        """aiokafka would put a batch of every partition in one request, however large."""
        sizes, later = Counter[int](), set(muted_partitions)
        for tp, (batch, *_) in self._batches.items():
            if tp not in later:
                node, size = self._cluster.leader_for_partition(tp), batch._builder.size()
                if sizes[node] and sizes[node] + size > REQUEST_BYTES and node not in (None, -1):
                    later.add(tp)
                else:
                    sizes[node] += size + FRAMING_BYTES
        return super().drain_by_nodes(ignore_nodes, later)

    def _append_batch(self, builder: Any, tp: TopicPartition) -> Any:
        """A refused batch gives its sequence numbers back, or the broker would refuse the next."""

        def give_back(sent: asyncio.Future[Any]) -> None:
            if not sent.cancelled() and isinstance(sent.exception(), REFUSALS):
                _advance_sequence(self._txn_manager, tp, -builder.record_count())

        batch = super()._append_batch(builder, tp)
        batch.future.add_done_callback(give_back)
        return batch


def patch_clients(input_topics: Container[str], kept_bytes: int) -> None:
    """Make this process's clients read in bounded memory, at a pace, and in whole batches.

    They also never make a topic by asking after it, send requests of a bounded size without end,
    and can go on after a refusal.
    """

    class PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
        def __init__(self, tp: TopicPartition, batches: Batches, *more: Any) -> None:
            is_input = tp.topic in input_topics
            super().__init__(tp, batches if is_input else MemoryRecords(batches.content), *more)

        def _consumer_record(self, tp: TopicPartition, record: Any) -> Any:
            return record if tp.topic in input_topics else super()._consumer_record(tp, record)

    client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)
    TransactionManager.increment_sequence_number = _advance_sequence
    producer_module.MessageAccumulator = _Accumulator
    errors.kafka_errors.update({error.errno: error for error in REFUSALS})
    new_client = client.AIOKafkaClient.__init__  # Faust gives some of its clients no such options
    client.AIOKafkaClient.__init__ = lambda self, **given: new_client(self, **given | IDLE_OPTIONS)
    fetcher.MemoryRecords = partial(Batches, kept_bytes=kept_bytes)
    fetcher.PartitionRecords = PartitionRecords
    fetcher.FetchResult = _FetchResult
    consumer_module.Fetcher = _PacedFetcher


class _Wanted(NamedTuple):
    """The partitions to hand over. aiokafka takes an empty set for all, and Faust drops those."""

    partitions: set[TP]  # Faust empties it in a rebalance, while a fetch may be waiting
    full: set[TP]

    def __contains__(self, tp: object) -> bool:
        return tp in self.partitions and tp not in self.full


class _DaemonThread(WorkerThread):
    def start(self) -> None:
        self.daemon = True  # or one that hangs would keep a failed worker alive
        super().start()

    def run(self) -> None:
        try:
            super().run()
        except Exception:
            FAUST_LOG.exception("The consumer's thread failed")  # `has_died` tells the worker


class ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = FAUST_LOG
    Worker = _DaemonThread

    def __post_init__(self) -> None:
        super().__post_init__()
        self.serials: Counter[int] = Counter()
        self.changelog_fetches = 0
        self._full: set[TP] = set()

    @property
    def kafka_consumer(self) -> aiokafka.AIOKafkaConsumer:
        return self._ensure_consumer()

    @property
    def has_died(self) -> bool:
        return self.thread_loop.is_closed()

    @property
    def group_error(self) -> Exception | None:
        """Nothing else looks at this while the worker has no partition to fetch."""
        coordinator = self._consumer and self._consumer._coordinator
        return getattr(coordinator, "_pending_exception", None)

    def fetch_state(self, tp: TP) -> Any:
        subscription = self.kafka_consumer._subscription.subscription
        return subscription and subscription.assignment and subscription.assignment.state_value(tp)

    def set_full(self, tp: TP, is_full: bool) -> None:
        """Unlike a pause, this keeps what has been fetched, and Faust doesn't undo it."""
        if is_full:
            self._full.add(tp)
        else:
            self._full.discard(tp)
            with suppress(RuntimeError):  # the thread has ended, which `has_died` tells the worker
                self.thread_loop.call_soon_threadsafe(lambda: self.kafka_consumer._fetcher.wake())

    def is_queued(self, tp: TP) -> bool:
        return tp in self.kafka_consumer._fetcher._records

    async def commits(self, tps: list[TopicPartition]) -> Any:
        return await self.kafka_consumer._coordinator.fetch_committed_offsets(tps)

    async def on_start(self) -> None:
        await super().on_start()
        # On the consumer's own connection, a question about offsets would queue behind a fetch.
        self.probe = self._create_client_consumer(cast(driver.Transport, self.transport))
        await self.probe.start()

    async def on_thread_stop(self) -> None:
        await super().on_thread_stop()
        await self.probe.stop()

    def _create_worker_consumer(self, transport: driver.Transport) -> aiokafka.AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"  # Faust would read aborted records
        return consumer

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """The checkpoint says where to resume, so only the worker seeks."""
        return {}

    async def _fetch_records(
        self, consumer: Any, active_partitions: Any, *args: Any, **kwargs: Any
    ) -> Any:
        # Faust skips this check, and so sits idle after a fatal error in the group.
        consumer._coordinator.check_errors()
        wanted: Any = _Wanted(active_partitions, self._full)
        fetched: Any = await super()._fetch_records(consumer, wanted, *args, **kwargs)
        changelogs = self.app.tables.changelog_topics
        self.changelog_fetches += sum(tp.topic in changelogs for tp in fetched)
        return {
            tp: records if tp.topic in changelogs else [self._bundle(tp, records)]
            for tp, records in fetched.items()
        }

    def _bundle(self, tp: TP, records: Records) -> ConsumerRecord:
        self.serials[tp.partition] += 1
        fetch = Fetch(tp.partition, self.serials[tp.partition], records)
        # The serial stands in for the offset, since Faust drops a message whose offset falls.
        return ConsumerRecord(tp.topic, tp.partition, fetch.serial, 0, 0, None, fetch, 0, 0, 0, ())


class _Consumer(driver.Consumer):
    logger = FAUST_LOG

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def resume_flow(self) -> None:
        if not cast(BatchingApp, self.app).is_recovery_outdated:
            super().resume_flow()

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue holds the fetcher back. Pausing as well would idle it for a second."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would warn of each partition that it commits nothing for: all of them."""


class _Producer(driver.Producer):
    logger = FAUST_LOG

    def _settings_extra(self) -> Mapping[str, Any]:
        return {"acks": "all", "enable_idempotence": True}


class _Transport(driver.Transport):
    Consumer = _Consumer
    Producer = _Producer


class BatchingApp(faust.App):
    """A Faust app whose agents receive `Fetch`es."""

    logger = FAUST_LOG
    _awaits_assignment = True

    @property
    def is_recovery_outdated(self) -> bool:
        """Faust lets a recovery that a rebalance has overtaken declare the new one finished."""
        recovery = cast(Any, self.tables).recovery
        return self._awaits_assignment or bool(recovery.signal_recovery_start.is_set())

    def on_rebalance_start(self) -> None:
        self._awaits_assignment = True
        super().on_rebalance_start()

    def on_rebalance_end(self) -> None:
        if not self.is_recovery_outdated:
            super().on_rebalance_end()

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.consumer.stop_flow()  # Faust doesn't if the worker had no partitions
        await super()._on_partitions_revoked(revoked)

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super()._on_partitions_assigned(assigned, generation_id)
        self._awaits_assignment = False

    def _create_directories(self) -> None:
        """The table is in memory."""

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    def _new_producer_transport(self) -> _Transport:
        return _Transport(self.conf.broker_producer, self, loop=self.loop)


def consumer_thread(app: faust.App) -> ConsumerThread:
    return cast(ConsumerThread, cast(_Consumer, app.consumer)._thread)


def kafka_producer(app: faust.App) -> aiokafka.AIOKafkaProducer:
    return cast(_Producer, app.producer)._ensure_producer()


def put_in_table(
    table: TableT[bytes, bytes], partition: int, key: bytes, value: bytes | None
) -> None:
    """Mirror an acknowledged changelog write, so that Faust drops it along with its partition."""
    store = cast(Any, table.data)
    if value is None:
        store.data.pop(key, None)
        store._key_partition.pop(key, None)
    else:
        store.data[key], store._key_partition[key] = value, partition


def table_partition(table: TableT[bytes, bytes], partition: int) -> dict[bytes, bytes]:
    store = cast(Any, table.data)
    return {key: store.data[key] for key, p in store._key_partition.items() if p == partition}


def recovered_end(app: faust.App, tp: TP) -> int | None:
    """None if Kafka was slow to say where a changelog ends: Faust goes on as if it were empty."""
    recovery = cast(Any, app.tables).recovery
    last, reached = recovery.active_highwaters.get(tp), recovery.active_offsets.get(tp)
    return None if last is None or reached is None or reached < last else int(last) + 1
