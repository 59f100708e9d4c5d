"""Publishing in batches, with every acknowledgement checked."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import faust
from aiokafka.errors import KafkaError

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import Topic
from granulo.pipeline.worker.faust_internals import kafka_producer

ACKNOWLEDGE_SECONDS = 60

Entries = Iterable[tuple[bytes | None, bytes | None]]


class Outbox:
    def __init__(self, app: faust.App, topics: Mapping[str, Topic]) -> None:
        self._app = app
        self._topics = topics
        self._unconfirmed: dict[asyncio.Future[Any], str] = {}

    async def send(self, topic: str, partition: int, entries: Entries) -> None:
        """Queue records from one input partition. They keep their order."""
        producer = kafka_producer(self._app)
        partition %= self._topics[topic].partitions
        for batch in as_batches(producer, entries):
            try:
                sent = await producer.send_batch(batch, topic, partition=partition)
            except KafkaError as error:
                raise _undelivered(topic, repr(error)) from error
            self._unconfirmed[sent] = topic

    def check(self) -> None:
        """Raise if a send has failed. A failure is never forgotten, so no checkpoint follows it."""
        for sent in [sent for sent in self._unconfirmed if sent.done()]:
            if error := sent.exception():
                raise _undelivered(self._unconfirmed[sent], repr(error)) from error
            del self._unconfirmed[sent]

    async def confirm(self) -> None:
        """Wait until the broker has everything that was queued before this call."""
        if self._unconfirmed:
            _, late = await asyncio.wait(list(self._unconfirmed), timeout=ACKNOWLEDGE_SECONDS)
            for sent in late:
                raise _undelivered(self._unconfirmed[sent], f"no answer in {ACKNOWLEDGE_SECONDS} s")
        self.check()


def as_batches(producer: Any, entries: Entries) -> Iterator[Any]:
    batch, now = producer.create_batch(), int(time.time() * 1000)
    for key, value in entries:
        if batch.append(key=key, value=value, timestamp=now) is None:
            yield batch
            batch = producer.create_batch()
            batch.append(key=key, value=value, timestamp=now)  # an empty batch takes any record
    if batch.record_count():
        yield batch


def _undelivered(topic: str, cause: str) -> PipelineError:
    return PipelineError(
        f"Kafka did not take records for {topic} ({cause}). Nothing is lost: fix the cause, "
        "and the worker resumes from its last checkpoint when it is started again."
    )
