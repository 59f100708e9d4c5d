"""The input topic, through the group's consumer, which lives in a thread of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar, cast

import aiokafka
import faust
from aiokafka import TopicPartition
from aiokafka.errors import IllegalStateError
from faust.types import TP

from granulo.pipeline.worker.faust_internals import ConsumerThread, consumer_thread

Result = TypeVar("Result")

COMMIT_NOTE = "granulo"  # Kafka's tools leave none, which tells their commits from ours


class Commit(NamedTuple):
    offset: int
    is_ours: bool


class InputLog:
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
        state = self._thread.fetch_state(TP(self.topic, partition))
        return cast(int | None, state and state.highwater)

    def sign_of_life(self, partition: int, progress: Hashable) -> Hashable:
        """It changes when the broker answers, or as the queue ahead of its last answer moves."""
        tp = TP(self.topic, partition)
        state = self._thread.fetch_state(tp)
        handed_over = sum(list(self._thread.serials.values()))  # a copy, as another thread writes
        return state and state.timestamp, self._thread.is_queued(tp) and (handed_over, progress)

    def set_full(self, partition: int, is_full: bool) -> None:
        self._thread.set_full(TP(self.topic, partition), is_full)

    async def first_kept(self, partition: int) -> int:
        tp = TopicPartition(self.topic, partition)
        return int((await self._call(lambda _: self._thread.probe.beginning_offsets([tp])))[tp])

    async def end(self, partition: int) -> int:
        """The next offset to be written."""
        tp = TopicPartition(self.topic, partition)
        return int((await self._call(lambda _: self._thread.probe.end_offsets([tp])))[tp])

    async def position(self, partition: int, serial: int) -> int | None:
        """Where the fetch with this serial will start, unless it has been made already."""

        async def read(_: aiokafka.AIOKafkaConsumer) -> int | None:
            state = self._thread.fetch_state(TP(self.topic, partition))
            is_next = self.last_serial(partition) + 1 == serial
            return state.position if is_next and state and state.has_valid_position else None

        return await self._call(read)

    async def committed(self, partition: int) -> Commit | None:
        tp = TopicPartition(self.topic, partition)
        found = (await self._call(lambda _: self._thread.commits([tp]))).get(tp)
        if found is None or found.offset < 0:
            return None
        return Commit(found.offset, found.metadata == COMMIT_NOTE)

    async def commit(self, offsets: Mapping[int, int]) -> None:
        by_tp = {TopicPartition(self.topic, p): (at, COMMIT_NOTE) for p, at in offsets.items()}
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
    def _thread(self) -> ConsumerThread:
        return consumer_thread(self._app)

    async def _call(self, action: Callable[[Any], Awaitable[Result]]) -> Result:
        async def act() -> Result:
            return await action(self._thread.kafka_consumer)

        future = asyncio.run_coroutine_threadsafe(act(), self._thread.thread_loop)
        return await asyncio.wrap_future(future)
