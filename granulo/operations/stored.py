"""The workers' stored streams, read from the changelog without disturbing them."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kafka import TopicPartition

from granulo.operations.lookup import key_of, read_stream_parts
from granulo.pipeline.commands.history import Version, read_versions
from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.kafka.cluster import ClusterSettings, plain_kafka_errors
from granulo.pipeline.kafka.topics import Topic, find_topic
from granulo.pipeline.quota import Quota
from granulo.pipeline.storage.activity import Active, read_activity
from granulo.pipeline.storage.checkpoints import VERSIONS, Parts, load_checkpoint
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.journal import StoredJournal
from granulo.pipeline.storage.loading import load_streams
from granulo.pipeline.stream import Stream
from granulo.producers.topics import in_order_of_time, partitions_of, reader

log = logging.getLogger(__name__)

# A seek has to wait out the fetch before it, and throws away what that brought.
SEEKING = {"fetch_max_wait_ms": 1, "max_partition_fetch_bytes": 2**16}


class Found(NamedTuple):
    """A stream's models and history. One that has been reset may have only the latter."""

    name: str
    partition: int
    stream: Stream | None  # perhaps without its waiting events
    versions: list[Version]
    active: Active

    def live(self) -> Stream:
        """Raises if it has been reset."""
        if self.stream is None:
            raise PipelineError(
                f"Stream {quoted(self.name)} has been reset, and has had no record since. "
                "`granulo snapshots` lists its earlier versions."
            )
        return self.stream


def stored_streams(settings: ClusterSettings) -> Iterator[Stream]:
    """As of each partition's last checkpoint."""
    changelog, _ = _changelog(settings)
    tables: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
        partitions = partitions_of(consumer, changelog)
        consumer.assign(partitions)
        for record in filter(None, in_order_of_time(consumer, consumer.end_offsets(partitions))):
            table, key = tables[record.partition], key_of(record)
            if record.value is None:
                table.pop(key, None)
            else:
                table[key] = record.value

    for partition in sorted(tables):
        with _reading(changelog, partition):
            if checkpoint := load_checkpoint(tables.pop(partition)):
                yield from _streams(
                    checkpoint.parts, StoredJournal.read(checkpoint.parts), partition
                )


def stored_stream(settings: ClusterSettings, name: str, partition: int | None) -> Stream:
    return find_stream(settings, name, partition).live()


def find_stream(settings: ClusterSettings, name: str, partition: int | None) -> Found:
    """Of a key that has moved, the stream that gets its events now."""
    changelog, topic = _changelog(settings)
    found = []
    with plain_kafka_errors(settings), reader(settings.client_options(), **SEEKING) as consumer:
        for number in (n for n in range(topic.partitions) if partition in (None, n)):
            with _reading(changelog, number):
                parts = read_stream_parts(consumer, TopicPartition(changelog, number), name)
                found.append(_found(name, number, parts))
    found = [one for one in found if one.stream or one.versions]
    if not found:
        where = "" if partition is None else f" on partition {partition}"
        raise PipelineError(
            f"No stream {quoted(name)} has been stored{where}. "
            "`granulo streams` lists those that have."
        )
    live = max(found, key=lambda one: (one.active, bool(one.stream)))
    others = [one for one in found if one is not live and (one.stream or not live.stream)]
    if not all(live.active.has_succeeded(one.active) for one in others):
        partitions = " and ".join(str(one.partition) for one in found)
        raise PipelineError(
            f"Stream {quoted(name)} is on partitions {partitions}: give --partition."
        )
    for one in others:
        log.info(
            "Stream %s has moved to partition %d. For the one it left, give --partition %d.",
            *(quoted(name), live.partition, one.partition),
        )
    return live


def _found(name: str, partition: int, parts: Parts) -> Found:
    own = StoredJournal.read(parts, only=name)
    versions = read_versions(parts[name, VERSIONS]) if (name, VERSIONS) in parts else []
    active = read_activity(parts).get(name, Active())
    return Found(name, partition, next(_streams(parts, own, partition), None), versions, active)


def _streams(parts: Parts, journal: StoredJournal, partition: int) -> Iterator[Stream]:
    loaded = load_streams(parts, journal, partition, journal.applied_with(), Quota(0))
    return (stream for stream, _ in loaded)


def _changelog(settings: ClusterSettings) -> tuple[str, Topic]:
    name = settings.topic_names.changelog
    if (topic := find_topic(settings, name)) is None:
        raise PipelineError(f"There is no topic {name} yet. Start a worker, or check --prefix.")
    return name, topic


@contextmanager
def _reading(changelog: str, partition: int) -> Iterator[None]:
    try:
        yield
    except UnreadableStateError as error:
        problem = f"Partition {partition} of {changelog} can't be read: {error}"
        raise PipelineError(problem) from error
