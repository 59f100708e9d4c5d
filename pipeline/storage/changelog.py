"""Reading the workers' stored streams from Kafka, without disturbing the workers.

`stored_streams` reads them all, `find_stream` reads one, and `read_partition` a whole checkpoint.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.kafka.cluster import ClusterSettings, plain_kafka_errors
from granulo.pipeline.kafka.consuming import key_of, offsets_of, reader, records_at, records_in
from granulo.pipeline.kafka.topics import workers_topic
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.activity import ACTIVITY, Activity
from granulo.pipeline.storage.checkpoints import (
    FORGOTTEN,
    MANIFEST,
    VERSIONS,
    Index,
    PartName,
    Parts,
    WriterId,
    newest_index,
    part_of,
    read_index,
    read_manifest,
    read_parts,
    snapshot_parts,
)
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.forgotten import Forgotten
from granulo.pipeline.storage.journal import StoredJournal, is_journal
from granulo.pipeline.storage.loading import rebuild_stream
from granulo.pipeline.storage.snapshots import MAIN
from granulo.pipeline.storage.versions import Version, read_versions
from granulo.pipeline.stream import Stream

log = logging.getLogger(__name__)

# A seek has to wait out the fetch before it, and throws away what that brought.
SEEKING = {"fetch_max_wait_ms": 1, "max_partition_fetch_bytes": 2**16}
WINDOW_GROWTH = 4  # of the search for the last manifest
DEFAULTS = ProcessorSettings()  # a snapshot is loaded as it was stored, whatever the settings


class Found(NamedTuple):
    """A stream's models and history. One that has been reset may have only the latter."""

    name: str
    partition: int
    stream: Stream | None  # perhaps without its waiting events
    versions: list[Version]
    forgotten: Forgotten  # by its partition

    def live(self) -> Stream:
        """Raises if it has been reset."""
        if self.stream is None:
            raise PipelineError(
                f"Stream {quoted(self.name)} has been reset, and has had no record since. "
                "`granulo snapshots` lists its earlier versions."
            )
        return self.stream


class StoredPartition:
    """It holds a changelog partition's latest record for each key: of all streams, or `only` one.

    The rest describes the newest checkpoint among those, once `open` has been called.
    """

    def __init__(self, partition: int, only: str | None = None) -> None:
        self.partition, self._only = partition, only
        self.table: dict[str, bytes] = {}
        self.written_at = 0.0  # of its last manifest, in seconds since 1970
        self.end = 0  # the offset up to which it has been scanned

    def add(self, records: Iterable[ConsumerRecord]) -> None:
        for record in records:
            stream, part = part_of(key := key_of(record))
            if record.value is None:
                self.table.pop(key, None)
            elif not stream or self._only in (None, stream):
                self.table[key] = record.value
                self.written_at = record.timestamp / 1000 if part == MANIFEST else self.written_at

    def open(self) -> "StoredPartition":
        self._index = newest_index(self.table)
        self._names = self._index.parts if self._index else []
        own = self._read(filter(_is_shared, self._names))
        self.journal, self.activity = StoredJournal(own, self._only), Activity(own)
        self.forgotten = Forgotten.among(own)
        self._snapshots = snapshot_parts(self._names)
        # By stream. One that was reset has only versions.
        self.has_model = {name: name in self._snapshots for name, _ in self._names if name}
        self.has_model |= dict.fromkeys(self.journal.tails, True)
        return self

    def load(self, name: str, needs_events: bool = True) -> Stream:
        """Unless it `needs_events`, those that wait are read only if its tail calls for them."""
        tail = self.journal.tails.get(name)
        names = self._snapshots.get(name, []) if needs_events or tail else [MAIN]
        snapshot = {n[1]: part for n, part in self._read((name, n) for n in names).items()}
        settings = tail.applied_with() if tail else DEFAULTS
        return rebuild_stream(name, self.partition, snapshot, tail, settings, Quota(0))[0]

    def versions(self, name: str) -> list[Version]:
        own = name, VERSIONS
        return read_versions(self._read([own])[own]) if own in self._names else []

    def _read(self, names: Iterable[PartName]) -> Parts:
        return read_parts(self.table, self._index, names) if self._index else Parts({})


def stored_streams(settings: ClusterSettings) -> Iterator[Stream]:
    """Yields every stream as of its partition's last checkpoint."""
    partitions = _partitions(settings)
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
        for tp in partitions:
            with _reading(tp):
                stored = _by_scanning(consumer, tp).open()
                yield from (stored.load(name) for name, has in stored.has_model.items() if has)


def stored_stream(settings: ClusterSettings, name: str, partition: int | None) -> Stream:
    return find_stream(settings, name, partition).live()


def find_stream(
    settings: ClusterSettings, name: str, partition: int | None, needs_events: bool = False
) -> Found:
    """A key that has moved leaves a stream behind. This finds the one that had the last event."""
    partitions, found = _partitions(settings), []
    with plain_kafka_errors(settings), reader(settings.client_options(), **SEEKING) as consumer:
        for tp in (tp for tp in partitions if partition in (None, tp.partition)):
            with _reading(tp):
                stored = _by_offsets(consumer, tp, name, needs_events)
                stored = stored or _by_scanning(consumer, tp, name).open()
            found += [stored] * (name in stored.has_model)
    if not found:
        where = "" if partition is None else f" on partition {partition}"
        raise PipelineError(
            f"No stream {quoted(name)} has been stored{where}. "
            "`granulo streams` lists those that have."
        )
    live = max(found, key=lambda one: (one.activity.of(name), one.has_model[name]))
    _check_moved(name, live, [one for one in found if one is not live])
    with _reading(partitions[live.partition]):
        stream = live.load(name, needs_events) if live.has_model[name] else None
        return Found(name, live.partition, stream, live.versions(name), live.forgotten)


def read_partition(settings: ClusterSettings, partition: int) -> StoredPartition:
    tp = TopicPartition(settings.topic_names.changelog, partition)
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
        return _by_scanning(consumer, tp)


def _is_shared(name: PartName) -> bool:
    """Whether the part is read for any stream."""
    return is_journal(name) or name in (ACTIVITY, FORGOTTEN)


def _by_scanning(
    consumer: KafkaConsumer, tp: TopicPartition, only: str | None = None
) -> StoredPartition:
    stored, offsets = StoredPartition(tp.partition, only), offsets_of(consumer, tp)
    stored.add(records_in(consumer, tp, offsets))
    stored.end = offsets.stop
    return stored


def _by_offsets(
    consumer: KafkaConsumer, tp: TopicPartition, stream: str, needs_events: bool
) -> StoredPartition | None:
    """Returns None unless the last manifest shows that it is the newest, and its offsets hold."""
    stored, kept = StoredPartition(tp.partition, stream), offsets_of(consumer, tp)

    def fetch(offsets: Iterable[int]) -> None:
        wanted = set(offsets)
        records = list(records_at(consumer, tp, {offset for offset in wanted if offset in kept}))
        if len(records) < len(wanted):
            raise UnreadableStateError("a chunk is no longer where it was")
        stored.add(records)

    def fetch_parts(index: Index, names: Iterable[PartName]) -> None:
        fetch(at for name in names for one in index.stored_as(name).values() for at in one.offsets)

    with suppress(UnreadableStateError):  # later checkpoints and compaction may have overtaken it
        last = _last_manifest(consumer, tp, kept)
        if last is None or (manifest := read_manifest(last.value)).lies_at != last.offset:
            return None
        stored.add([last])
        fetch(manifest.of_index.offsets)
        index = read_index(stored.table, WriterId.of(key_of(last)))
        fetch_parts(index, filter(_is_shared, index.parts))
        needs_all = stream in stored.open().journal.tails or needs_events
        own = (name for name in index.parts if name[0] == stream)
        fetch_parts(index, (name for name in own if needs_all or name[1] in (MAIN, VERSIONS)))
        return stored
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


def _check_moved(name: str, live: StoredPartition, rest: list[StoredPartition]) -> None:
    """A command must not guess, while a key may still be going to two partitions."""
    others = [one for one in rest if one.has_model[name] or not live.has_model[name]]
    if not all(live.activity.of(name).has_succeeded(one.activity.of(name)) for one in others):
        numbers = " and ".join(map(str, sorted(one.partition for one in (live, *rest))))
        raise PipelineError(f"Stream {quoted(name)} is on partitions {numbers}: give --partition.")
    for one in others:
        log.info(
            "Stream %s has moved to partition %d. For the one it left, give --partition %d.",
            *(quoted(name), live.partition, one.partition),
        )


def _partitions(settings: ClusterSettings) -> list[TopicPartition]:
    name = settings.topic_names.changelog
    return [TopicPartition(name, n) for n in range(workers_topic(settings, name).partitions)]


@contextmanager
def _reading(tp: TopicPartition) -> Iterator[None]:
    try:
        yield
    except UnreadableStateError as error:
        problem = f"Partition {tp.partition} of {tp.topic} can't be read: {error}"
        raise PipelineError(problem) from error
