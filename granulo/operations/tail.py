"""Reading an output topic, outside any consumer group."""

from collections import deque
from collections.abc import Iterator

import orjson
from kafka.consumer.fetcher import ConsumerRecord

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.records import stream_name
from granulo.pipeline.kafka.cluster import plain_kafka_errors
from granulo.pipeline.kafka.consuming import (
    Offsets,
    in_order_of_time,
    partitions_of,
    reader,
    start_at,
)
from granulo.pipeline.kafka.topics import find_topic
from granulo.pipeline.worker.settings import WorkerSettings

RECENT_RECORDS = 10
SEARCHED_RECORDS = 20_000  # of each partition, for one stream's recent ones


def read_topic(
    settings: WorkerSettings, name: str, stream: str | None, start: str, follow: bool
) -> Iterator[bytes]:
    if find_topic(settings, name) is None:
        raise PipelineError(f"There is no topic {name} yet. Start a worker, or check --prefix.")
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:

        def read(starts: Offsets, ends: Offsets | None) -> Iterator[bytes]:
            start_at(consumer, starts)
            for record in filter(None, in_order_of_time(consumer, ends)):
                if stream is None or stream == _stream_of(record, settings.stream_per):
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


def _stream_of(record: ConsumerRecord, stream_per: str) -> object:
    """A dead letter names none, so it is worked out as the worker does."""
    key = record.key if stream_per == "key" else None
    try:
        fields = orjson.loads(record.value)
        return fields["stream"] if "stream" in fields else stream_name(key, fields["partition"])
    except (ValueError, KeyError, TypeError):
        return None
