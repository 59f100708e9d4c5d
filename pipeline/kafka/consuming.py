"""Reading topics outside any group: in order of time, or at given offsets."""

import atexit
from collections import deque
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from granulo.pipeline.errors import PipelineError

POLL_MS = 200
PATIENT_POLLS = 150  # in a row with nothing, where the broker said that there is more
MOST_PASSED = 8  # records that are read and dropped, rather than seek past them

Offsets = Mapping[TopicPartition, int]


@contextmanager
def reader(client_options: Mapping[str, Any], **more: Any) -> Iterator[KafkaConsumer]:
    """A consumer that commits nothing by itself and creates no topic."""
    consumer = KafkaConsumer(
        **client_options,
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=5000,
        metrics_enabled=False,
        **more,
    )
    # A generator that an error has left unfinished is closed as Python shuts down. By then the
    # client's thread has gone, and `close` would wait for it for ever.
    atexit.register(consumer.close)
    try:
        yield consumer
    finally:
        consumer.close()
        atexit.unregister(consumer.close)


def partitions_of(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    if topic not in consumer.topics():
        raise PipelineError(
            f"there is no topic {topic!r}; check its name, --broker, and this user's rights"
        )
    return [
        TopicPartition(topic, number) for number in sorted(consumer.partitions_for_topic(topic))
    ]


def start_at(consumer: KafkaConsumer, offsets: Offsets) -> None:
    consumer.assign(list(offsets))
    for partition, offset in offsets.items():
        consumer.seek(partition, offset)


def key_of(record: ConsumerRecord) -> str:
    return (record.key or b"").decode(errors="replace")


def offsets_of(consumer: KafkaConsumer, tp: TopicPartition) -> range:
    return range(consumer.beginning_offsets([tp])[tp], consumer.end_offsets([tp])[tp])


def records_in(
    consumer: KafkaConsumer, tp: TopicPartition, offsets: range
) -> Iterator[ConsumerRecord]:
    if offsets:
        start_at(consumer, {tp: offsets.start})
        yield from filter(None, in_order_of_time(consumer, {tp: offsets.stop}))


def records_at(
    consumer: KafkaConsumer, tp: TopicPartition, offsets: Set[int]
) -> Iterator[ConsumerRecord]:
    runs: list[range] = []
    for offset in sorted(offsets):
        is_near = runs and offset - runs[-1].stop <= MOST_PASSED
        runs.append(range(runs.pop().start if is_near else offset, offset + 1))
    return (one for run in runs for one in records_in(consumer, tp, run) if one.offset in offsets)


def in_order_of_time(
    consumer: KafkaConsumer, ends: Offsets | None
) -> Iterator[ConsumerRecord | None]:
    """The assigned partitions' records, merged by timestamp, with None after each poll.

    With `ends` it stops there. Without, it waits for a partition only while that one lags.
    """
    queues: dict[TopicPartition, deque[ConsumerRecord]] = {
        partition: deque() for partition in sorted(consumer.assignment())
    }

    def is_drained(partition: TopicPartition) -> bool:
        end = ends[partition] if ends else consumer.highwater(partition)
        return end is not None and consumer.position(partition) >= end

    idle_polls = 0
    while ends is None or not all(is_drained(p) and not queue for p, queue in queues.items()):
        wanted = [p for p, queue in queues.items() if not queue and not (ends and is_drained(p))]
        consumer.pause(*queues)
        consumer.resume(*wanted)
        polled = consumer.poll(POLL_MS) if wanted else {}
        for partition, records in polled.items():
            queues[partition] += (r for r in records if not ends or r.offset < ends[partition])
        lagging = {p for p in queues if not is_drained(p)}
        idle_polls = 0 if polled or not ends else idle_polls + 1
        while any(queues.values()) and all(queues[p] for p in lagging):
            yield min(filter(None, queues.values()), key=lambda queue: queue[0].timestamp).popleft()
        if idle_polls > PATIENT_POLLS and lagging:
            raise PipelineError("Kafka stopped answering before the end of the topic")
        yield None
