"""Publishing in batches, with every acknowledgement checked."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping

import faust
from aiokafka.errors import KafkaError

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.kafka.cluster import ClusterSettings
from granulo.pipeline.kafka.topics import Topic
from granulo.pipeline.kafka.writing import TopicWriter
from granulo.pipeline.outputs.collected import shortened_output
from granulo.pipeline.worker.faust_internals import kafka_producer

ACKNOWLEDGE_SECONDS = 60
GATHERED_BYTES = 2**22  # at a time, so that a checkpoint is not held in memory twice
OUTPUT_CODECS = "gzip", "none"  # every client can read gzip, with no further library


class Outbox:
    def __init__(
        self, app: faust.App, settings: ClusterSettings, topics: Mapping[str, Topic]
    ) -> None:
        self._app = app
        self._topics = topics
        names, codecs = settings.topic_names, settings.topics.codecs(OUTPUT_CODECS)
        self._writers = {
            name: TopicWriter(name, patience=ACKNOWLEDGE_SECONDS)  # these are compressed already
            for name in (names.changelog, names.history)
        } | {
            name: TopicWriter(name, codecs, shortened_output, ACKNOWLEDGE_SECONDS)
            for name in (names.predictions, names.alerts, names.dead_letters)
        }
        self._last: dict[tuple[str, int], asyncio.Task[None]] = {}  # by topic and partition
        self._failure: Exception | None = None

    async def send(self, topic: str, partition: int, records: Records | list[Record]) -> None:
        """Queue records from one input partition. They keep their order."""
        place = topic, partition % self._topics[topic].partitions
        before = self._last.get(place)
        parts = [records] if isinstance(records, Records) else _gathered(records)
        self._last[place] = asyncio.create_task(self._write(before, *place, parts))
        if before and not before.done():
            await asyncio.wait([before])
        self.check()

    def check(self) -> None:
        """Raise if a send has failed. A failure is never forgotten, so no checkpoint follows it."""
        if self._failure:
            raise self._failure

    async def confirm(self) -> None:
        """Wait until the broker has everything that was queued before this call."""
        await asyncio.shield(asyncio.gather(*self._last.values()))
        self.check()

    async def _write(
        self,
        before: asyncio.Task[None] | None,
        topic: str,
        partition: int,
        parts: Iterable[Records],
    ) -> None:
        try:
            if before:
                await before
            self.check()
            for records in parts:
                await self._writers[topic].write(kafka_producer(self._app), partition, records)
        except KafkaError as error:
            self._failure = _undelivered(topic, repr(error))
        except TimeoutError:
            self._failure = _undelivered(topic, f"no answer in {ACKNOWLEDGE_SECONDS} s")
        except Exception as error:
            self._failure = error


def _gathered(records: list[Record]) -> Iterator[Records]:
    first = size = 0
    for end, record in enumerate(records, 1):
        size += len(record.value or b"")
        if size > GATHERED_BYTES or end == len(records):
            yield Records.of(records[first:end])
            first, size = end, 0


def _undelivered(topic: str, cause: str) -> PipelineError:
    return PipelineError(
        f"Kafka did not take records for {topic} ({cause}). Nothing is lost: fix the cause, "
        "and the worker resumes from its last checkpoint when it is started again."
    )
