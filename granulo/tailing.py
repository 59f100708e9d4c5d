"""Reading an output topic, outside any consumer group."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import orjson
from kafka.consumer.fetcher import ConsumerRecord

from pipeline.cluster import ClusterSettings, find_topic, plain_kafka_errors
from pipeline.errors import PipelineError
from pipeline.processor import stream_name
from producers.topics import Offsets, in_order_of_time, partitions_of, reader, start_at

RECENT_RECORDS = 10
SEARCHED_RECORDS = 20_000  # of each partition, for one stream's recent ones


def read_topic(
    settings: ClusterSettings, name: str, stream: str | None, start: str, follow: bool
) -> Iterator[bytes]:
    if find_topic(settings, name) is None:
        raise PipelineError(f"There is no topic {name} yet. Start a worker, or check --prefix.")
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:

        def read(starts: Offsets, ends: Offsets | None) -> Iterator[bytes]:
            start_at(consumer, starts)
            for record in filter(None, in_order_of_time(consumer, ends)):
                if stream is None or stream == _stream_of(record):
                    yield record.value or b""

        partitions = partitions_of(consumer, name)
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        if start == "earliest":
            yield from read(firsts, ends)
        elif start == "recent":
            back = RECENT_RECORDS if stream is None else SEARCHED_RECORDS
            starts = {p: max(firsts[p], ends[p] - back) for p in partitions}
            yield from deque(read(starts, ends), maxlen=RECENT_RECORDS)
        if follow:
            yield from read(ends, None)


def _stream_of(record: ConsumerRecord) -> object:
    with suppress(ValueError, KeyError, TypeError):
        return orjson.loads(record.value)["stream"]
    return stream_name(record.key, record.partition)  # a dead letter names none
