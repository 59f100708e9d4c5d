"""Sending a command to a stream, and finding the version that a rollback needs."""

import math
import os
import re
import time
import zlib
from datetime import UTC, datetime

import msgspec
import zstandard
from kafka import TopicPartition

from granulo.pipeline.commands.messages import MOST_PACKED_BYTES, Command, pack, with_model
from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.inputs.meanings import LATEST_EPOCH, parse_time
from granulo.pipeline.inputs.spans import SPAN, parse_span
from granulo.pipeline.kafka.cluster import ClusterSettings, plain_kafka_errors
from granulo.pipeline.kafka.consuming import key_of, offsets_of, reader, records_in
from granulo.pipeline.kafka.topics import find_topic, workers_topic
from granulo.pipeline.quota import Quota
from granulo.pipeline.storage.changelog import DEFAULTS, Found, find_stream
from granulo.pipeline.storage.forgotten import Entity
from granulo.pipeline.storage.model_files import snapshot_in, start_from
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.storage.versions import Version, next_era
from granulo.pipeline.stream import Stream
from granulo.producers.publisher import Publisher

LEAST_EPOCH = 10**9  # a smaller number is a version's
OF_PREDICTION = re.compile(r"v([0-9]{1,19})")


def find_to_command(settings: ClusterSettings, name: str, partition: int | None) -> Found:
    """It refuses before anyone is asked to confirm."""
    settings.check_events_writable("A command is a record on the events topic")
    return find_stream(settings, name, partition)


def send_command(
    settings: ClusterSettings,
    found: Found,
    command: Command,
    packed: bytes | None = None,
    time: float = 0,
) -> None:
    if packed and len(packed) > MOST_PACKED_BYTES:
        raise PipelineError("That model is too large to send. Give it to the workers' warm_start.")
    # A version lacks all that `read_version` knew to be forgotten, and a file may lack nothing.
    known = round(1000 * time), len(found.forgotten.entities) * (command == Command.ROLLBACK)
    records = with_model(command, packed, *known) if packed else [(b"{}", command)]
    with (
        plain_kafka_errors(settings),
        Publisher(settings.producer_options(), settings.topic_names.events) as publisher,
    ):
        for value, kind in records:
            key = os.fsencode(found.name)
            publisher.send(key, value, partition=found.partition, headers=kind.headers)


def send_forget(settings: ClusterSettings, entity: Entity) -> int:
    """Send it to every partition, and return how many there are."""
    topic = settings.topic_names.events
    partitions, value = workers_topic(settings, topic).partitions, msgspec.json.encode(entity)
    with plain_kafka_errors(settings), Publisher(settings.producer_options(), topic) as publisher:
        for partition in range(partitions):
            publisher.send(entity.key, value, partition=partition, headers=Command.FORGET.headers)
    return partitions


def time_of(version: Version) -> str:
    """It is rounded up, so that `--to` takes it back as that version."""
    return as_time(math.ceil(1000 * version.as_of) / 1000)


def as_time(seconds: float) -> str:
    moment = datetime.fromtimestamp(min(max(seconds, 0), LATEST_EPOCH), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def choose_version(found: Found, when: str) -> Version:
    """Find it by its number, or else the last up to a prediction's `version`, a time or an age."""
    if not found.versions:
        raise PipelineError(f"Stream {quoted(found.name)} has no earlier version yet.")
    if made_by := OF_PREDICTION.fullmatch(when):
        chosen, problem = _versions_before(found, int(made_by[1]))
    elif when.isascii() and when.isdecimal() and len(when) < len(str(LEAST_EPOCH)):
        chosen = [version for version in found.versions if version.number == int(when)]
        problem = f"has no version {when}"
    else:
        is_age = SPAN.fullmatch(when) and parse_span(when).is_time
        moment = time.time() - parse_span(when).length if is_age else parse_time(when)
        if moment is None or moment < LEAST_EPOCH / 2:
            raise PipelineError(
                f"{quoted(when)} is no version's number, no prediction's version such as v5120, "
                "no time such as 2026-03-01T13:00Z, and no age such as 2h."
            )
        chosen = [version for version in found.versions if version.as_of <= moment]
        problem = f"has no version that old; its first is from {time_of(found.versions[0])}"
    if not chosen:
        raise PipelineError(
            f"Stream {quoted(found.name)} {problem}. `granulo snapshots` lists those that it has."
        )
    return chosen[-1]


def _versions_before(found: Found, reached: int) -> tuple[list[Version], str]:
    """Those that led to that state, and what to say if there is none.

    One from before a reset or a rollback did not, however near it is.
    """
    later = next((version for version in found.versions if version.reached >= reached), None)
    if not (later or (found.stream and found.stream.version >= reached)):
        return [], f"had not reached v{reached} by its last checkpoint"
    era = later.era if later else next_era(found.versions)
    chosen = [one for one in found.versions if one.era == era and one.reached <= reached]
    after = f"version {later.number}, at v{later.reached}" if later else "the present one"
    return chosen, f"has kept no version that led to v{reached}; the next after it is {after}"


def load_version(settings: ClusterSettings, found: Found, version: Version) -> Stream:
    """Return it without the entities that have been forgotten since."""
    return _without_forgotten(found, version, _fetch_version(settings, found, version))


def read_version(settings: ClusterSettings, found: Found, version: Version) -> bytes:
    """The same, packed for a rollback."""
    packed = _fetch_version(settings, found, version)
    if version.forgotten == len(found.forgotten.entities):
        return packed
    return pack(saved_model(_without_forgotten(found, version, packed)))


def _without_forgotten(found: Found, version: Version, packed: bytes) -> Stream:
    snapshot = snapshot_in(zstandard.decompress(packed))
    stream = start_from(snapshot, found.name, found.partition, DEFAULTS, Quota(0))
    found.forgotten.erase_from(stream, version.forgotten)
    return stream


def _fetch_version(settings: ClusterSettings, found: Found, version: Version) -> bytes:
    name = settings.topic_names.history
    pieces = dict.fromkeys(version.keys(found.partition, found.name), b"")
    if topic := find_topic(settings, name):
        tp = TopicPartition(name, found.partition % topic.partitions)
        with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
            for record in records_in(consumer, tp, offsets_of(consumer, tp)):
                if key_of(record) in pieces:
                    pieces[key_of(record)] = record.value or b""
                    if zlib.crc32(packed := b"".join(pieces.values())) == version.checksum:
                        return packed
    raise PipelineError(f"Version {version.number} is no longer on {name}. Choose another.")
