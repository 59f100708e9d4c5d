"""Reading an output topic, outside any consumer group."""

from collections.abc import Iterator
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition

from pipeline.cluster import ClusterSettings, find_topic, plain_kafka_errors
from pipeline.errors import PipelineError
from pipeline.processor import stream_name

RECENT_RECORDS = 10


def read_topic(
    settings: ClusterSettings, name: str, stream: str | None, start: str, follow: bool
) -> Iterator[bytes]:
    topic = find_topic(settings, name)
    if topic is None:
        raise PipelineError(f"There is no topic {name} yet. Start a worker, or check --prefix.")
    partitions = [TopicPartition(name, number) for number in range(topic.partitions)]
    options = settings.client_options() | {"auto_offset_reset": "earliest"}
    with plain_kafka_errors(settings), closing(KafkaConsumer(**options)) as consumer:
        consumer.assign(partitions)
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        for tp in partitions:
            recent = max(firsts[tp], ends[tp] - RECENT_RECORDS)
            consumer.seek(tp, {"earliest": firsts[tp], "recent": recent, "latest": ends[tp]}[start])
        while follow or any(consumer.position(tp) < ends[tp] for tp in partitions):
            for records in consumer.poll(timeout_ms=500).values():
                for record in records:
                    if stream in (None, stream_name(record.key, record.partition)):
                        yield record.value or b""
