"""How a topic's latest records would be read."""

from collections import Counter
from collections.abc import Iterator

import msgspec
import orjson

from granulo.operations.entities import entities_of, unmet_settings
from granulo.pipeline.decoding.decoder import RecordReader
from granulo.pipeline.decoding.values import EVENT, LATE_LABEL
from granulo.pipeline.errors import quoted
from granulo.pipeline.features.screening import note_on_left_out
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.kafka.cluster import plain_kafka_errors
from granulo.pipeline.kafka.consuming import in_order_of_time, partitions_of, reader, start_at
from granulo.pipeline.processor import Processor
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.warm_starts import unmet_names
from granulo.producers.topics import as_copy

LATEST_RECORDS = 3000  # of each topic, which is enough to show its entities
SHOWN_CHARACTERS, SHOWN_FEATURES = 400, 30

Finding = tuple[bool, str]  # whether all is well, and what was found


def check_records(
    settings: WorkerSettings, readers: Readers, topics: list[str]
) -> Iterator[Finding]:
    own = settings.topics
    for topic in (*(own.sources or [settings.topic_names.events]), *own.labels):
        if topic in topics:
            records = Records.of(_latest(settings, topic))
            readers.fetch(readers.unknown(records))
            yield from _read(settings, readers, topic, records)


def _latest(settings: WorkerSettings, topic: str) -> list[Record]:
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
        partitions = partitions_of(consumer, topic)
        firsts, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
        start_at(consumer, {p: max(firsts[p], ends[p] - LATEST_RECORDS) for p in partitions})
        found = list(filter(None, in_order_of_time(consumer, ends)))[-LATEST_RECORDS:]
    if topic == settings.topic_names.events:
        return [Record(i, r.key, r.value, r.timestamp, r.headers) for i, r in enumerate(found)]
    is_label = topic in settings.topics.labels
    return [as_copy(r, settings.prefix, is_label, offset) for offset, r in enumerate(found)]


def _read(
    settings: WorkerSettings, readers: Readers, topic: str, records: Records
) -> Iterator[Finding]:
    if not records:
        yield True, f"Topic {topic} is empty."
        return
    processor = Processor(settings, readers=readers)
    outputs = processor.process(records)
    reasons = Counter(orjson.loads(one.value)["reason"] for one in outputs.dead_letters)
    is_fine = reasons.total() <= len(records) / 2
    yield (
        is_fine,
        f"Of the latest {len(records)} records of {topic}, {len(outputs.predictions)} are events, "
        f"and {reasons.total()} would be dead letters.",
    )
    for reason, count in reasons.most_common(3):
        yield is_fine, f"  {count} refused: {reason}"
    documents = [
        values.document(position)
        for values in RecordReader(settings, readers).read(records)
        for position, kind in enumerate(values.table.items["kind"])
        if kind in (EVENT, LATE_LABEL)
    ]
    if documents:
        last = msgspec.json.encode(documents[-1]).decode()
        yield True, f"  The last is read as {last[:SHOWN_CHARACTERS]}"
    events = [document for document in documents if "features" in document]
    if events and settings.topics.labels and not any("id" in event for event in events):
        yield False, "  No event has an id, so no label can find one. Set fields.id."
    for stream in sorted(processor.streams.values(), key=lambda stream: -stream.events)[:1]:
        kinds = dict[str, str](stream.schema.types)
        kinds |= {
            name: "category and text" for name in stream.text_features if kinds[name] != "text"
        }
        if types := list(kinds.items()):
            listed = ", ".join(f"{name} ({kind})" for name, kind in types[:SHOWN_FEATURES])
            more = f", and {len(rest)} more" if (rest := types[SHOWN_FEATURES:]) else ""
            yield True, f"  Stream {quoted(stream.name)} would learn from {listed}{more}."
        if aggregates := stream.schema.aggregates.values():
            whose = ", ".join(entities_of(aggregates)) or "the stream itself"
            yield True, f"  From these records alone, it would keep histories of {whose}."
        if note := note_on_left_out(stream.fields, stream.schema.has_time):
            yield True, f"  {note}"
    for problem in unmet_settings(settings, processor.streams.values()) if events else ():
        yield True, f"  {problem}"
    if unmet := unmet_names(settings, set(processor.streams)):
        yield True, f"  {unmet}"
    if len(processor.streams) > max(len(outputs.predictions) / 2, 10) and not settings.stream_path:
        advice = "List this topic in topics.sources."
        yield False, f"  Nearly every key starts a model of its own. {advice}"
