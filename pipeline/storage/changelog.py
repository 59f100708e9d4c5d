"""Reading the workers' stored streams from Kafka, without disturbing the workers.

`stored_streams` reads them all, `find_stream` reads one, and `follow` keeps up with them.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.kafka.cluster import ClusterSettings, plain_kafka_errors
from granulo.pipeline.kafka.consuming import key_of, offsets_of, reader, records_at, records_in
from granulo.pipeline.kafka.topics import Topic, find_topic
from granulo.pipeline.storage.activity import ACTIVITY
from granulo.pipeline.storage.checkpoints import (
    MANIFEST,
    VERSIONS,
    Index,
    PartName,
    WriterId,
    part_of,
    read_index,
    read_manifest,
)
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.journal import is_journal
from granulo.pipeline.storage.replica import Replica, StoredStream, holders
from granulo.pipeline.storage.snapshots import MAIN
from granulo.pipeline.storage.versions import Version
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)

# A seek has to wait out the fetch before it, and throws away what that brought.
SEEKING = {"fetch_max_wait_ms": 1, "max_partition_fetch_bytes": 2**16}
WINDOW_GROWTH = 4  # of the search for the last manifest
LOOK_SECONDS = 1
TOPIC_SECONDS = 5  # between looks at whether the topic has grown, or has been made again


class Found(NamedTuple):
    """A stream's models and history. One that has been reset may have only the latter."""

    name: str
    partition: int
    stream: Stream | None  # perhaps without its waiting events
    versions: list[Version]

    def live(self) -> Stream:
        """Raises if it has been reset."""
        if self.stream is None:
            raise PipelineError(
                f"Stream {quoted(self.name)} has been reset, and has had no record since. "
                "`granulo snapshots` lists its earlier versions."
            )
        return self.stream


def stored_streams(settings: ClusterSettings) -> Iterator[Stream]:
    """Yields every stream as of its partition's last checkpoint."""
    partitions = _partitions(settings, _topic(settings))
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
        for tp in partitions:
            with _reading(tp):
                yield from (one.load() for one in _by_scanning(consumer, tp).streams().values())


def stored_stream(settings: ClusterSettings, name: str, partition: int | None) -> Stream:
    return find_stream(settings, name, partition).live()


def find_stream(settings: ClusterSettings, name: str, partition: int | None) -> Found:
    """Of a key that has moved, it finds the stream that gets its events now."""
    partitions, replicas = _partitions(settings, _topic(settings)), []
    with plain_kafka_errors(settings), reader(settings.client_options(), **SEEKING) as consumer:
        for tp in (tp for tp in partitions if partition in (None, tp.partition)):
            with _reading(tp):
                replicas.append(_by_offsets(consumer, tp, name) or _by_scanning(consumer, tp, name))
    if not (found := holders(replicas).get(name)):
        where = "" if partition is None else f" on partition {partition}"
        raise PipelineError(
            f"No stream {quoted(name)} has been stored{where}. "
            "`granulo streams` lists those that have."
        )
    _check_moved(name, live := found[0], found[1:])
    with _reading(partitions[live.partition]):
        stream = live.streams()[name].load(needs_events=False) if live.has_model[name] else None
        return Found(name, live.partition, stream, live.versions(name))


def follow(
    settings: ClusterSettings,
    update: Callable[[dict[str, StoredStream]], None],
    stopping: threading.Event,
) -> None:
    """Calls `update` with all the live streams, at first and after each checkpoint.

    While Kafka is away or the changelog can't be read, it says why and tries again.
    """
    changelog, told = settings.topic_names.changelog, None
    while not stopping.is_set():
        try:
            topic = _topic(settings)
            with reader(settings.client_options()) as consumer:
                consumer.assign(_partitions(settings, topic))
                for streams in _read_on(consumer, stopping, settings, topic):
                    told = None
                    update(streams)
        except (PipelineError, KafkaError) as error:
            if (problem := str(error).removesuffix(".")) != told:
                told = problem
                log.warning("Topic %s can't be followed: %s. Trying again.", changelog, problem)
            stopping.wait(LOOK_SECONDS)


def _read_on(
    consumer: KafkaConsumer, stopping: threading.Event, settings: ClusterSettings, topic: Topic
) -> Iterator[dict[str, StoredStream]]:
    """It ends if the topic grows, or is made again."""
    replicas = {tp: Replica(tp.partition) for tp in sorted(consumer.assignment())}
    ends, looked_at, is_first = consumer.end_offsets(list(replicas)), time.monotonic(), True
    streams: dict[Replica, dict[str, StoredStream]] = {}
    while not stopping.is_set():
        for tp, records in consumer.poll(1000 * LOOK_SECONDS).items():
            _add(replicas[tp], records)
        # Compaction leaves old manifests without their chunks, so the past is read to its end.
        if not (ends := {tp: end for tp, end in ends.items() if consumer.position(tp) < end}):
            news = {one: one.streams() for one in replicas.values() if one.refresh()}
            if news or is_first:
                streams, is_first = streams | news, False
                live = {name: streams[found[0]] for name, found in holders(streams).items()}
                yield {name: own[name] for name, own in live.items() if name in own}
        if time.monotonic() - looked_at > TOPIC_SECONDS:
            with suppress(PipelineError):  # Kafka is away, and the consumer will go on by itself
                if find_topic(settings, settings.topic_names.changelog) != topic:
                    return
            looked_at = time.monotonic()


def _by_scanning(consumer: KafkaConsumer, tp: TopicPartition, only: str | None = None) -> Replica:
    replica = Replica(tp.partition, only)
    _add(replica, records_in(consumer, tp, offsets_of(consumer, tp)))
    replica.refresh()
    return replica


def _by_offsets(consumer: KafkaConsumer, tp: TopicPartition, stream: str) -> Replica | None:
    """Returns None unless the last manifest shows that it is the newest, and its offsets hold."""
    replica, kept = Replica(tp.partition, stream), offsets_of(consumer, tp)

    def fetch(offsets: Iterable[int]) -> None:
        wanted = set(offsets)
        records = list(records_at(consumer, tp, {offset for offset in wanted if offset in kept}))
        if len(records) < len(wanted):
            raise UnreadableStateError("a chunk is no longer where it was")
        _add(replica, records)

    def fetch_parts(index: Index, names: Iterable[PartName]) -> None:
        fetch(at for name in names for one in index.stored_as(name).values() for at in one.offsets)

    with suppress(UnreadableStateError):  # later checkpoints and compaction may have overtaken it
        last = _last_manifest(consumer, tp, kept)
        if last is None or (manifest := read_manifest(last.value)).lies_at != last.offset:
            return None
        _add(replica, [last])
        fetch(manifest.of_index.offsets)
        index = read_index(replica.table, WriterId.of(key_of(last)))
        fetch_parts(index, (name for name in index.parts if is_journal(name) or name == ACTIVITY))
        replica.refresh()
        own, has_tail = (n for n in index.parts if n[0] == stream), stream in replica.journal.tails
        fetch_parts(index, (name for name in own if has_tail or name[1] in (MAIN, VERSIONS)))
        return replica
    return None


def _last_manifest(
    consumer: KafkaConsumer, tp: TopicPartition, offsets: range
) -> ConsumerRecord | None:
    """It is the last record, unless a checkpoint is under way."""
    window = 1
    while offsets:
        records = records_in(consumer, tp, offsets[-window:])
        if found := [r for r in records if r.value and part_of(key_of(r)) == ("", MANIFEST)]:
            return found[-1]
        offsets, window = offsets[:-window], WINDOW_GROWTH * window
    return None


def _add(replica: Replica, records: Iterable[ConsumerRecord]) -> None:
    for record in records:
        replica.add(key_of(record), record.value, record.timestamp)


def _check_moved(name: str, live: Replica, rest: list[Replica]) -> None:
    """A command must not guess, while a key may still be going to two partitions."""
    others = [one for one in rest if one.has_model[name] or not live.has_model[name]]
    if not all(live.active(name).has_succeeded(one.active(name)) for one in others):
        numbers = " and ".join(map(str, sorted(one.partition for one in (live, *rest))))
        raise PipelineError(f"Stream {quoted(name)} is on partitions {numbers}: give --partition.")
    for one in others:
        log.info(
            "Stream %s has moved to partition %d. For the one it left, give --partition %d.",
            *(quoted(name), live.partition, one.partition),
        )


def _topic(settings: ClusterSettings) -> Topic:
    if (topic := find_topic(settings, name := settings.topic_names.changelog)) is None:
        raise PipelineError(f"There is no topic {name} yet. Start a worker, or check --prefix.")
    return topic


def _partitions(settings: ClusterSettings, topic: Topic) -> list[TopicPartition]:
    return [TopicPartition(settings.topic_names.changelog, n) for n in range(topic.partitions)]


@contextmanager
def _reading(tp: TopicPartition) -> Iterator[None]:
    try:
        yield
    except UnreadableStateError as error:
        problem = f"Partition {tp.partition} of {tp.topic} can't be read: {error}"
        raise PipelineError(problem) from error
