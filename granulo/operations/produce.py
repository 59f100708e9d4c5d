"""Sending a source to Kafka."""

import logging
import os
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import orjson

from granulo.cli.progress import Reader
from granulo.pipeline.decoding.places import special_paths
from granulo.pipeline.formats.copies import wrap
from granulo.pipeline.formats.documents import label_paths
from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.inputs.meanings import parse_time
from granulo.pipeline.inputs.records import Record, Records, SourcePlace
from granulo.pipeline.kafka.cluster import plain_kafka_errors
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.producers.blocks import ADDED_LABEL, Blocks, Origin
from granulo.producers.pacing import at_rate, at_speed
from granulo.producers.publisher import Publisher
from granulo.producers.source import Source, SourceError

log = logging.getLogger(__name__)

COPIED_FROM = "labels"  # in place of a topic's name


class Pace(NamedTuple):
    rate: float | None
    speed: float | None


class Row(NamedTuple):
    value: bytes
    kind: int
    origin: Origin | None
    is_copy: bool  # it goes as if from a topic of labels, since `fields` has no place for a ticket


def send_source(source: Source, streams: list[str], pace: Pace, settings: WorkerSettings) -> None:
    """Stopping it, with Ctrl-C or SIGTERM, still delivers what it has sent."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    collect_rarely()  # each send makes several objects, which live until it is confirmed
    reader, topic = Reader(source), settings.topic_names.events
    keys = [os.fsencode(stream) for stream in streams]
    run = secrets.token_hex(8)  # so that its copies are not taken for repeats of an earlier run's
    linger_ms = 5 if pace.rate or pace.speed else 50  # larger requests cost less, but come later
    with plain_kafka_errors(settings):
        publisher = Publisher(settings.producer_options(), topic, linger_ms)
        with publisher, closing(reader.blocks()) as blocks, suppress(KeyboardInterrupt):
            fields = settings.paths.ts if settings.paths else "ts", label_paths(settings).ts
            for row in _paced(_rows(blocks, settings), pace, fields):
                _send(publisher, row, keys, run)
    log.info("Delivered %s records to %s", f"{publisher.delivered:,}", topic)
    if reader.rejected:
        raise SourceError(f"{reader.rejected:,} damaged rows of {source.name} were not sent")


def _rows(blocks: Blocks, settings: WorkerSettings) -> Iterator[Row]:
    paths = ticket_paths = None
    if settings.paths:
        paths = special_paths(settings.paths)
        ticket_paths = *special_paths(label_paths(settings)), settings.label_fields.entity
    for block in blocks:
        values, are_copies = block.values(paths, ticket_paths), block.entity.is_given & bool(paths)
        yield from map(Row, values, block.kinds.tolist(), block.origins, are_copies.tolist())


def _send(publisher: Publisher, row: Row, keys: list[bytes], run: str) -> None:
    suffix, headers = b"", None
    if row.origin:
        # A topic's own streams stay apart, under the new name.
        suffix = b"/" + row.origin.key if row.origin.key else b""
        # Kafka allows a header with no value, but kafka-python won't send one.
        headers = [(name, content or b"") for name, content in row.origin.record.headers]
    for key in keys:
        if row.is_copy:
            place, now = SourcePlace(COPIED_FROM, 0, publisher.sent), round(1000 * time.time())
            ticket = Records.of([Record(0, key + suffix, row.value, now, (), place, is_label=True)])
            headers = list(wrap(ticket, {COPIED_FROM: run}, [key + suffix]).record(0).headers)
        publisher.send(key + suffix, row.value, headers=headers)


def _paced(rows: Iterator[Row], pace: Pace, time_fields: tuple[str, str]) -> Iterator[Row]:
    """The second of the fields is that of a copy."""
    if not pace.speed:
        return at_rate(rows, pace.rate) if pace.rate else rows

    def time_of(row: Row) -> float | None:
        return _time_of(row, time_fields[row.is_copy])

    first = next(rows, None)
    if first is None or time_of(first) is None:
        raise SourceError(
            "--speed needs the time of each event, in ISO 8601 or as seconds since 1970: "
            f"a column of times, or the field {time_fields[0]}. Use --rate without one"
        )
    return at_speed(chain([first], rows), time_of, pace.speed)


def _time_of(row: Row, field: str) -> float | None:
    if row.kind == ADDED_LABEL:
        return None
    if row.origin:
        return row.origin.record.timestamp / 1000
    try:
        event: Any = orjson.loads(row.value)
        names = [field] if field in event else field.split(".")
        return parse_time(reduce(lambda inner, name: inner[name], names, event))
    except (ValueError, KeyError, TypeError):
        return None
