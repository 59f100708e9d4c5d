"""Keeping the models up to date, from a saved file or from the workers' checkpoints."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import KafkaError

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import ClusterSettings
from granulo.pipeline.kafka.topics import Topic, find_topic
from granulo.pipeline.storage.activity import ACTIVITY, Active, read_activity
from granulo.pipeline.storage.checkpoints import (
    INDEX,
    MANIFEST,
    PATCHES,
    Index,
    Table,
    newest_writer,
    patches_of,
    read_index,
    read_parts,
)
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.snapshots import MAIN, PLACE, Snapshot
from granulo.producers.topics import reader
from granulo.serving.served_models import ServedModels, Version

log = logging.getLogger(__name__)

LOOK_SECONDS = 1
TOPIC_SECONDS = 5  # between looks at whether the topic has grown, or has been made again
PARTS = MAIN, MAIN + PATCHES, PLACE, PLACE + PATCHES  # waiting events are not needed


def follow_file(models: ServedModels, path: Path, stopping: threading.Event) -> None:
    seen = None
    while True:
        with suppress(FileNotFoundError):  # some programs replace a file by deleting it first
            status = path.stat()
            if (now := (status.st_ino, status.st_mtime_ns, status.st_size)) != seen:
                seen = now
                models.update(
                    {path.stem: Version(status.st_mtime, lambda: {MAIN: path.read_bytes()})}
                )
        if stopping.wait(LOOK_SECONDS):
            return


class Checkpoints:
    """One partition of the changelog, without its waiting events."""

    def __init__(self) -> None:
        self.versions: dict[str, Version] = {}
        self.activity: dict[str, Active] = {}  # also of streams that have been reset
        self._written_at: float | None = None  # of a manifest that has not been read
        self._table: dict[str, bytes] = {}
        self._checksums: dict[str, object] = {}  # by stream

    def add(self, record: ConsumerRecord) -> None:
        key = record.key.decode(errors="replace")
        part = (key.split("/", 4)[3:] or [MANIFEST])[0]
        if record.value is None:
            self._table.pop(key, None)
        elif part.removesuffix(PATCHES) in (*PARTS, INDEX[1], ACTIVITY[1], MANIFEST):
            self._table[key] = record.value
            if part == MANIFEST:
                self._written_at = record.timestamp / 1000

    def refresh(self) -> bool:
        """Returns whether there was a new checkpoint. An unchanged stream keeps its `Version`."""
        table, written_at, self._written_at = self._table, self._written_at, None
        if written_at is None or (writer := newest_writer(table)) is None:
            return False
        index, before = read_index(table, writer), self._checksums
        shared = index.entries.keys() & {ACTIVITY, patches_of(ACTIVITY)}
        self.activity = read_activity(read_parts(table, index, shared))
        self._checksums = {
            name: [index.entries.get((name, part)) for part in PARTS]
            for name, part in index.entries
            if part == MAIN
        }
        self.versions = {
            name: self.versions[name]
            if now == before.get(name)
            else Version(written_at, partial(_parts, *_own(table, index, name)))
            for name, now in self._checksums.items()
        }
        return True


def _live_versions(partitions: Iterable[Checkpoints]) -> dict[str, Version | None]:
    """Of streams with one name, that which had the last event. None if it has no model stored."""
    ranked: dict[str, tuple[Active, bool]] = {}
    live: dict[str, Version | None] = {}
    for one in partitions:
        for name in one.versions.keys() | one.activity.keys():
            rank = one.activity.get(name, Active()), name in one.versions
            if rank >= ranked.get(name, rank):
                ranked[name], live[name] = rank, one.versions.get(name)
    return live


def _own(table: Table, index: Index, name: str) -> tuple[Table, Index]:
    """Only one stream's, so that a quiet one doesn't hold on to the others' old chunks."""
    entries = {(name, p): index.entries[name, p] for p in PARTS if (name, p) in index.entries}
    keys = (
        index.writer.chunk_key(part, position, slot)
        for part, entry in entries.items()
        for position, slot in enumerate(entry.slots)
    )
    return {key: table.get(key, b"") for key in keys}, index._replace(entries=entries)


def _parts(table: Table, index: Index) -> Snapshot:
    return {part: content for (_, part), content in read_parts(table, index, index.entries).items()}


def follow_checkpoints(
    models: ServedModels, settings: ClusterSettings, stopping: threading.Event
) -> None:
    """While Kafka is away, the models stay as they are."""
    changelog, told = settings.topic_names.changelog, None
    while not stopping.is_set():
        try:
            if topic := find_topic(settings, changelog):
                with reader(settings.client_options()) as consumer:
                    consumer.assign([TopicPartition(changelog, n) for n in range(topic.partitions)])
                    told = None
                    _read_on(models, consumer, stopping, partial(_has_changed, settings, topic))
                continue
            problem = f"There is no topic {changelog} yet. Start a worker, or check --prefix."
        except (PipelineError, KafkaError, UnreadableStateError) as error:
            problem = f"The checkpoints in {changelog} can't be followed: {error}"
        if problem != told:
            log.warning("%s Trying again.", told := problem)
        stopping.wait(LOOK_SECONDS)


def _has_changed(settings: ClusterSettings, topic: Topic) -> bool:
    try:
        return find_topic(settings, settings.topic_names.changelog) != topic
    except PipelineError:  # Kafka is away, and the consumer will go on from where it was
        return False


def _read_on(
    models: ServedModels,
    consumer: KafkaConsumer,
    stopping: threading.Event,
    has_changed: Callable[[], bool],
) -> None:
    partitions = {tp: Checkpoints() for tp in sorted(consumer.assignment())}
    ends, looked_at = consumer.end_offsets(list(consumer.assignment())), time.monotonic()
    while not stopping.is_set():
        for tp, records in consumer.poll(1000 * LOOK_SECONDS).items():
            for record in records:
                partitions[tp].add(record)
        # Compaction leaves old manifests without their chunks, so the past is read to its end.
        ends = {tp: end for tp, end in ends.items() if consumer.position(tp) < end}
        if not ends:
            refreshed = [checkpoints.refresh() for checkpoints in partitions.values()]
            if any(refreshed) or not models.is_ready:
                models.update(_live_versions(partitions.values()))
        if time.monotonic() - looked_at > TOPIC_SECONDS:
            if has_changed():
                return
            looked_at = time.monotonic()
