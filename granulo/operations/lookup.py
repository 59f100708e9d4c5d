"""Reading one stream's parts from a partition of the changelog, without the other streams'."""

from collections.abc import Iterator
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from granulo.pipeline.storage.activity import ACTIVITY
from granulo.pipeline.storage.checkpoints import (
    INDEX,
    MANIFEST,
    PATCHES,
    VERSIONS,
    Entry,
    Index,
    PartName,
    Parts,
    Table,
    WriterId,
    newest_writer,
    patches_of,
    read_index,
    read_manifest,
    read_parts,
)
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.journal import is_journal
from granulo.pipeline.storage.snapshots import MAIN
from granulo.producers.topics import in_order_of_time, start_at

FIRST_WINDOW, WINDOW_GROWTH = 1, 4  # in records
SHARED = ACTIVITY, patches_of(ACTIVITY)


def read_stream_parts(consumer: KafkaConsumer, tp: TopicPartition, stream: str) -> Parts:
    """Of the newest checkpoint: its models and history, and all that its journal may need."""
    log = range(consumer.beginning_offsets([tp])[tp], consumer.end_offsets([tp])[tp])
    with suppress(UnreadableStateError):  # later checkpoints and compaction may have overtaken it
        if found := _by_offsets(consumer, tp, log, stream):
            return read_parts(*found, _needed(found[1], stream))
    table = _by_scanning(consumer, tp, log, stream)
    if (writer := newest_writer(table)) is None:
        return Parts({})
    index = read_index(table, writer)
    return read_parts(table, index, _needed(index, stream))


def records_in(
    consumer: KafkaConsumer, tp: TopicPartition, offsets: range
) -> Iterator[ConsumerRecord]:
    if offsets:
        start_at(consumer, {tp: offsets.start})
        yield from filter(None, in_order_of_time(consumer, {tp: offsets.stop}))


def key_of(record: ConsumerRecord) -> str:
    return (record.key or b"").decode(errors="replace")


def _needed(index: Index, stream: str) -> list[PartName]:
    own = [name for name in index.entries if name[0] == stream]
    shared = [name for name in SHARED if name in index.entries]
    if journal := list(filter(is_journal, index.entries)):
        return shared + journal + own
    return shared + [name for name in own if name[1].removesuffix(PATCHES) in (MAIN, VERSIONS)]


def _by_offsets(
    consumer: KafkaConsumer, tp: TopicPartition, log: range, stream: str
) -> tuple[Table, Index] | None:
    """None unless the last manifest shows that it is the newest, and that its offsets hold."""

    def fetch(entry: Entry) -> None:
        for offset in entry.offsets:
            for record in records_in(consumer, tp, range(offset, offset + (offset in log))):
                table[key_of(record)] = record.value or b""

    last = _last_manifest(consumer, tp, log)
    if last is None or (manifest := read_manifest(last.value)).lies_at != last.offset:
        return None
    table = {key_of(last): last.value}
    fetch(manifest.of_index)
    index = read_index(table, WriterId.of(key_of(last)))
    for name in _needed(index, stream):
        fetch(index.entries[name])
    return table, index


def _last_manifest(
    consumer: KafkaConsumer, tp: TopicPartition, log: range
) -> ConsumerRecord | None:
    """It is the last record, unless a checkpoint is under way."""
    window = FIRST_WINDOW
    while log:
        records = records_in(consumer, tp, log[-window:])
        if found := [r for r in records if r.value and key_of(r).split("/", 3)[3:] == [MANIFEST]]:
            return found[-1]
        log, window = log[:-window], WINDOW_GROWTH * window
    return None


def _by_scanning(consumer: KafkaConsumer, tp: TopicPartition, log: range, stream: str) -> Table:
    table, kept = dict[str, bytes](), {INDEX, ("", MANIFEST), *SHARED}
    for record in records_in(consumer, tp, log):
        WriterId.of(key := key_of(record))
        part, *rest = key.split("/", 5)[3:]
        name = rest[-1] if rest else "", part
        if record.value is None:
            table.pop(key, None)
        elif name in kept or name[0] == stream or is_journal(name):
            table[key] = record.value
    return table
