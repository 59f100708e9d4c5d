"""Every use of Faust's and aiokafka's private parts, which is why both are pinned.

Faust's cost is the scheduling of each event, and in a rebalance it drops events without a word. So
this transport hands the agent each fetch as one message, numbered so that a loss shows.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

import aiokafka
import faust
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, TableT

Result = TypeVar("Result")

FETCH_WAIT_MS = 250  # a seek has to wait out the fetch before it
FAUST_LOG = logging.getLogger("faust")  # its services log under their class's module by default


class Fetch(NamedTuple):
    """Consecutive records of one partition."""

    partition: int
    serial: int  # one more than that of the fetch before, unless there was a seek in between
    records: list[ConsumerRecord]


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = FAUST_LOG

    def __post_init__(self) -> None:
        super().__post_init__()
        self.serials: Counter[int] = Counter()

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
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        return consumer

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """The checkpoint says where to resume, so only the worker seeks."""
        return {}

    async def _fetch_records(self, consumer: Any, *args: Any, **kwargs: Any) -> Any:
        # Faust skips this check, and so sits idle after a fatal error in the group.
        consumer._coordinator.check_errors()
        fetched = await super()._fetch_records(consumer, *args, **kwargs)
        changelogs = self.app.tables.changelog_topics
        return {
            tp: records if tp.topic in changelogs else [self._bundle(tp, records)]
            for tp, records in fetched.items()
        }

    def _bundle(self, tp: TP, records: list[ConsumerRecord]) -> ConsumerRecord:
        self.serials[tp.partition] += 1
        fetch = Fetch(tp.partition, self.serials[tp.partition], records)
        # The serial stands in for the offset, since Faust drops a message whose offset falls.
        return ConsumerRecord(tp.topic, tp.partition, fetch.serial, 0, 0, None, fetch, 0, 0, 0, ())


class _Consumer(driver.Consumer):
    logger = FAUST_LOG

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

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

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)

    def _new_producer_transport(self) -> _Transport:
        return _Transport(self.conf.broker_producer, self, loop=self.loop)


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


class InputLog:
    """The input topic, through the group's consumer, which lives in a thread of its own."""

    def __init__(self, app: faust.App, topic: str) -> None:
        self._app = app
        self.topic = topic

    @property
    def generation(self) -> int:
        return self._app.consumer_generation_id

    def assigned(self, topic: str) -> set[int]:
        return {tp.partition for tp in self._app.consumer.assignment() if tp.topic == topic}

    def last_serial(self, partition: int) -> int:
        return self._thread.serials[partition]

    def known_end(self, partition: int) -> int | None:
        """The end of the log as of the last fetch."""
        if partition not in self.assigned(self.topic):
            return None
        return cast(int | None, self._thread.highwater(TP(self.topic, partition)))

    async def bounds(self, partition: int) -> tuple[int, int]:
        """The first offset that is still kept, and the next to be written."""
        tp = TopicPartition(self.topic, partition)
        first = await self._call(lambda _: self._thread.probe.beginning_offsets([tp]))
        end = await self._call(lambda _: self._thread.probe.end_offsets([tp]))
        return first[tp], end[tp]

    async def committed(self, partition: int) -> int | None:
        tp = TopicPartition(self.topic, partition)
        return cast(int | None, await self._call(lambda consumer: consumer.committed(tp)))

    async def commit(self, offsets: Mapping[int, int]) -> None:
        by_tp = {TopicPartition(self.topic, p): offset for p, offset in offsets.items()}
        await self._call(lambda consumer: consumer.commit(by_tp))

    async def seek(self, partition: int, offset: int) -> int:
        """Returns the serial of the fetch that will start from there."""

        async def seek(consumer: aiokafka.AIOKafkaConsumer) -> int:
            # A partition that is being revoked is sought again by whoever opens it next.
            with suppress(IllegalStateError):
                consumer.seek(TopicPartition(self.topic, partition), offset)
            self._thread.serials[partition] += 1
            return self._thread.serials[partition] + 1

        return await self._call(seek)

    @property
    def _thread(self) -> _ConsumerThread:
        return cast(_ConsumerThread, cast(_Consumer, self._app.consumer)._thread)

    async def _call(self, action: Callable[[Any], Awaitable[Result]]) -> Result:
        async def act() -> Result:
            return await action(self._thread._ensure_consumer())

        future = asyncio.run_coroutine_threadsafe(act(), self._thread.thread_loop)
        return await asyncio.wrap_future(future)
