"""Copying topics into the events topic, at least once."""

import logging
import os
import signal
import time
from contextlib import suppress

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import ClusterSettings, plain_kafka_errors, prepare_events_topic
from granulo.pipeline.records import DEAD_LETTER_KEY_BYTES, DEAD_LETTER_VALUE_BYTES
from granulo.producers.partitioning import HASHES
from granulo.producers.publisher import Publisher
from granulo.producers.topics import in_order_of_time, partitions_of, reader

log = logging.getLogger(__name__)

COMMIT_SECONDS = 1
METADATA_SECONDS = 2  # until new partitions are noticed
MOST_BYTES = 1_020_000  # within what a default broker takes


def run_relay(
    settings: ClusterSettings, sources: list[str], stream: str | None, partitioner: str
) -> None:
    """Offsets are committed only after their copies are acknowledged."""
    events = settings.topic_names.events
    options = settings.client_options() | {"metadata_max_age_ms": METADATA_SECONDS * 1000}
    if events in sources:
        raise PipelineError(f"{events} is the events topic itself")
    prepare_events_topic(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        plain_kafka_errors(settings),
        reader(options, group_id=f"{settings.prefix}-relay") as consumer,
        Publisher(options, events) as publisher,
    ):
        consumer.assign([tp for topic in sources for tp in partitions_of(consumer, topic)])
        log.info("Relaying %s into %s", ", ".join(sources), events)
        copied: dict[TopicPartition, int] = {}

        def commit() -> None:
            publisher.flush()
            if copied:
                consumer.commit({tp: OffsetAndMetadata(n, "", -1) for tp, n in copied.items()})
                copied.clear()

        due, partitions, hash_of = time.monotonic(), publisher.partitions(), HASHES[partitioner]
        with suppress(KeyboardInterrupt):
            for record in in_order_of_time(consumer, ends=None):
                if record:
                    key, value = _fitted(os.fsencode(stream) if stream else record.key, record)
                    partition = (hash_of(key) if key else record.partition) % partitions
                    publisher.send(key, value, partition=partition, timestamp_ms=record.timestamp)
                    copied[TopicPartition(record.topic, record.partition)] = record.offset + 1
                if time.monotonic() >= due:
                    commit()
                    _check_partitions(consumer, sources)
                    due, partitions = time.monotonic() + COMMIT_SECONDS, publisher.partitions()
        commit()


def _check_partitions(consumer: KafkaConsumer, sources: list[str]) -> None:
    for topic in sources:
        assigned = {tp.partition for tp in consumer.assignment() if tp.topic == topic}
        if consumer.partitions_for_topic(topic) - assigned:
            raise PipelineError(f"{topic} has new partitions. Start the relay again to read them.")


def _fitted(key: bytes | None, record: ConsumerRecord) -> tuple[bytes | None, bytes]:
    """A record too large to send is cut short, so that the worker makes a dead letter of it."""
    value = record.value or b""
    if len(key or b"") + len(value) <= MOST_BYTES:
        return key, value
    where = (record.topic, record.partition, record.offset)
    log.warning("The record at %s partition %d offset %d is too large, and was cut short.", *where)
    kept = min(DEAD_LETTER_VALUE_BYTES, len(value) // 2)
    return key and key[:DEAD_LETTER_KEY_BYTES], value[:kept]
