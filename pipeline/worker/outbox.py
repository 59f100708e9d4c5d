"""Publishing in batches, with every acknowledgement checked."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

import faust
from aiokafka.errors import KafkaError

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.batching import Entry, as_batches
from granulo.pipeline.kafka.topics import Topic
from granulo.pipeline.worker.faust_internals import kafka_producer

ACKNOWLEDGE_SECONDS = 60


class Outbox:
    def __init__(self, app: faust.App, topics: Mapping[str, Topic]) -> None:
        self._app = app
        self._topics = topics
        self._unconfirmed: dict[asyncio.Future[Any], str] = {}

    async def send(self, topic: str, partition: int, entries: Iterable[Entry]) -> None:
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


def _undelivered(topic: str, cause: str) -> PipelineError:
    return PipelineError(
        f"Kafka did not take records for {topic} ({cause}). Nothing is lost: fix the cause, "
        "and the worker resumes from its last checkpoint when it is started again."
    )
