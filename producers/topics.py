"""Reading a range of a Kafka topic as a source."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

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
from granulo.producers.parameters import parse_reference
from granulo.producers.source import Damaged, Origin, Row, Rows, Source, SourceError

Bound = NonNegativeInt | datetime | None


class Range(BaseModel):
    """An offset or a time for each end. The start is included, and the end is not."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    start: Bound = None
    end: Bound = None
    partition: NonNegativeInt | None = None
    key: str | None = None


class OwnTopics(NamedTuple):
    """How a worker would read the user's topics."""

    events: str
    sources: Sequence[str]
    labels: Sequence[str]
    stream: str  # that sources feed

    def is_source(self, topic: str) -> bool:
        return topic in self.sources or (bool(self.labels) and topic != self.events)


def read_range(
    reference: str, client_options: Mapping[str, Any], own: OwnTopics | None = None
) -> Source:
    """`reference` is a topic with any bounds: `orders,start=2026-03-01,end=2026-04-01`."""
    topic, wanted = parse_reference("kafka", reference, lambda _: Range)
    own = own if own and own.is_source(topic) else None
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
        if labels := [
            p for name in (own.labels if own else ()) for p in partitions_of(consumer, name)
        ]:
            times = (
                end if isinstance(end, datetime) else None for end in (wanted.start, wanted.end)
            )
            label_starts, label_ends = _bounds(consumer, labels, *times)
            starts, ends = {**starts, **label_starts}, {**ends, **label_ends}

    def rows() -> Rows:
        origins: defaultdict[int, Origins] = defaultdict(Origins)
        with reader(client_options) as consumer:
            start_at(consumer, starts)
            for record in filter(None, in_order_of_time(consumer, ends)):
                if wanted.key is None or record.key == wanted.key.encode() or record.topic != topic:
                    if own:
                        yield source_row(record, own.stream, is_label=record.topic != topic)
                    else:
                        yield from _events_rows(record, origins[record.partition])

    offsets = sum(max(ends[p] - starts[p], 0) for p in ends)
    reading = f"{offsets:,} offsets of {len(partitions)} partition(s)"
    reading += f", with the labels of {', '.join(own.labels)}" if own and own.labels else ""
    return Source(topic, rows(), reading, offsets, is_verbatim=True, numbered_by="Offset")


def source_row(record: ConsumerRecord, stream: str, is_label: bool) -> Row:
    own, place = (
        (record.key, None, record.timestamp, record.headers),
        (record.partition, record.offset),
    )
    copied = Record(0, *own, SourcePlace(record.topic, *place), is_label, stream.encode())
    return Row(
        record.offset,
        record.value or b"",
        Origin(0, None, record.timestamp, record.headers, copied),
    )


def _events_rows(record: ConsumerRecord, origins: Origins) -> Rows:
    """Repeated copies are dropped here, since rows may yet be shuffled or looped."""
    batch = origins.unwrap(Records.of([record]))
    origins.note_applied(batch, 1)
    if batch.refusals:
        yield Damaged(record.offset, str(batch.refusals[0]))
    elif not batch.is_dropped[0]:
        opened = batch.records.record(0)
        copied = opened if opened.source else None
        origin = Origin(record.partition, record.key, opened.timestamp, opened.headers, copied)
        yield Row(record.offset, record.value or b"", origin)


def _bounds(
    consumer: KafkaConsumer, partitions: list[TopicPartition], start: Bound, end: Bound
) -> tuple[Offsets, Offsets]:
    firsts, lasts = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
    return _offsets(consumer, start, firsts, lasts) or firsts, _offsets(
        consumer, end, firsts, lasts
    ) or lasts


def _offsets(
    consumer: KafkaConsumer, bound: Bound, firsts: Offsets, lasts: Offsets
) -> Offsets | None:
    if isinstance(bound, datetime):
        milliseconds = max(round(seconds_of(bound) * 1000), 0)
        found = consumer.offsets_for_times(dict.fromkeys(lasts, milliseconds))
        return {p: min(found[p].offset, last) if found[p] else last for p, last in lasts.items()}
    return None if bound is None else {p: min(max(bound, firsts[p]), lasts[p]) for p in lasts}
