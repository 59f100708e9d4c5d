"""Reading an output topic, outside any consumer group."""

from collections.abc import Iterator
from contextlib import closing

from kafka import TopicPartition

from pipeline.cluster import ClusterSettings, find_topic, plain_kafka_errors
from pipeline.errors import PipelineError
from pipeline.processor import stream_name
from producers.topics import in_order_of_time, reader

RECENT_RECORDS = 10


def read_topic(
    settings: ClusterSettings, name: str, stream: str | None, start: str, follow: bool
) -> Iterator[bytes]:
    topic = find_topic(settings, name)
    if topic is None:
        raise PipelineError(f"There is no topic {name} yet. Start a worker, or check --prefix.")
    partitions = [TopicPartition(name, number) for number in range(topic.partitions)]
    with plain_kafka_errors(settings), closing(reader(settings.client_options())) as consumer:
        consumer.assign(partitions)
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        for tp in partitions:
            recent = max(firsts[tp], ends[tp] - RECENT_RECORDS)
            consumer.seek(tp, {"earliest": firsts[tp], "recent": recent, "latest": ends[tp]}[start])
        for record in filter(None, in_order_of_time(consumer, None if follow else ends)):
            if stream is None or stream == stream_name(record.key, record.partition):
                yield record.value or b""
