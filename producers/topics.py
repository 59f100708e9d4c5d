"""Reading a range of a Kafka topic as a source."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from granulo.pipeline.formats.copies import Origins
from granulo.pipeline.inputs.meanings import seconds_of
from granulo.pipeline.inputs.records import Record, Records, SourcePlace
from granulo.pipeline.kafka.consuming import (
    Offsets,
    in_order_of_time,
    partitions_of,
    reader,
    start_at,
)
from granulo.producers.blocks import Block, Blocks, Origin, batched
from granulo.producers.opening import OwnTopics
from granulo.producers.parameters import parse_reference
from granulo.producers.source import Damaged, Source, SourceError

Row = tuple[int, bytes, Origin]

BLOCK_RECORDS = 2000

Bound = NonNegativeInt | datetime | None


class Range(BaseModel):
    """Each end is an offset or a time. The start is included, and the end is not."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: Bound = None
    end: Bound = None
    partition: NonNegativeInt | None = None
    key: str | None = None


def read_range(
    reference: str, client_options: Mapping[str, Any], own: OwnTopics | None = None
) -> Source:
    """`reference` is a topic with any bounds: `orders,start=2026-03-01,end=2026-04-01`."""
    topic, wanted = parse_reference("kafka", reference, lambda _: Range)
    own = own if own and own.is_source(topic) else None
    label_topics = own.labels if own else ()
    with reader(client_options) as consumer:
        partitions = [
            p for p in partitions_of(consumer, topic) if wanted.partition in (None, p.partition)
        ]
        if not partitions:
            raise SourceError(f"topic {topic} has no partition {wanted.partition}")
        starts, ends = _bounds(consumer, partitions, wanted.start, wanted.end)
        if not any(ends[p] > starts[p] for p in partitions):
            raise SourceError(
                f"kafka:{reference} has no records; a bound is an offset, or like 2026-03-01"
            )
        if labels := [p for name in label_topics for p in partitions_of(consumer, name)]:
            times = (at if isinstance(at, datetime) else None for at in (wanted.start, wanted.end))
            label_starts, label_ends = _bounds(consumer, labels, *times)
            starts, ends = {**starts, **label_starts}, {**ends, **label_ends}

    def is_wanted(record: ConsumerRecord) -> bool:
        return wanted.key is None or record.key == wanted.key.encode() or record.topic != topic

    def blocks() -> Blocks:
        origins: defaultdict[int, Origins] = defaultdict(Origins)
        with reader(client_options) as consumer:
            start_at(consumer, starts)
            found = filter(is_wanted, filter(None, in_order_of_time(consumer, ends)))
            for batch in batched(found, BLOCK_RECORDS):
                rows = own and [_source_row(record, topic, own) for record in batch]
                if block := Block.of_rows(rows or _events_rows(batch, origins)):
                    yield block

    offsets = sum(max(ends[p] - starts[p], 0) for p in ends)
    reading = f"{offsets:,} offsets of {len(partitions)} partition(s)"
    reading += f", with the labels of {', '.join(label_topics)}" if label_topics else ""
    return Source(topic, blocks(), reading, offsets, is_verbatim=True, numbered_by="Offset")


def as_copy(record: ConsumerRecord, stream: str, is_label: bool, offset: int = 0) -> Record:
    """Give a record of the user's own topic as a worker would get its copy."""
    own = record.key, record.value or b"", record.timestamp, record.headers
    place = SourcePlace(record.topic, record.partition, record.offset)
    return Record(offset, *own, place, is_label, stream.encode())


def _source_row(record: ConsumerRecord, topic: str, own: OwnTopics) -> Row:
    copy = as_copy(record, own.stream, is_label=record.topic != topic)
    return record.offset, copy.value, Origin(0, None, copy)


def _events_rows(
    batch: list[ConsumerRecord], origins: Mapping[int, Origins]
) -> list[Row | Damaged]:
    """Repeated copies are dropped here, since rows may yet be shuffled or looped."""
    rows: dict[int, Row | Damaged] = {}  # by position
    for partition in {one.partition for one in batch}:
        positions = [at for at, one in enumerate(batch) if one.partition == partition]
        opened = origins[partition].unwrap(Records.of(batch[at] for at in positions))
        origins[partition].note_applied(opened, len(positions))
        for number, (at, record) in enumerate(zip(positions, opened.records, strict=True)):
            if number in opened.refusals:
                rows[at] = Damaged(record.offset, str(opened.refusals[number]))
            elif not opened.is_dropped[number]:
                origin = Origin(partition, batch[at].key, record)
                rows[at] = record.offset, record.value or b"", origin
    return [rows[at] for at in sorted(rows)]


def _bounds(
    consumer: KafkaConsumer, partitions: list[TopicPartition], start: Bound, end: Bound
) -> tuple[Offsets, Offsets]:
    firsts, lasts = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)

    def offsets(bound: int | datetime) -> Offsets:
        if isinstance(bound, int):
            return {p: min(max(bound, firsts[p]), last) for p, last in lasts.items()}
        milliseconds = max(round(seconds_of(bound) * 1000), 0)
        found = consumer.offsets_for_times(dict.fromkeys(lasts, milliseconds))
        return {p: min(found[p].offset, last) if found[p] else last for p, last in lasts.items()}

    return offsets(start or 0), lasts if end is None else offsets(end)
