"""Sending a source to Kafka."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import orjson

from granulo.cli.progress import Reader
from granulo.pipeline.decoding.places import special_paths
from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.inputs.meanings import parse_time
from granulo.pipeline.kafka.cluster import plain_kafka_errors
from granulo.pipeline.settings import Fields
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.producers.blocks import ADDED_LABEL, Blocks, Origin
from granulo.producers.pacing import at_rate, at_speed
from granulo.producers.publisher import Publisher
from granulo.producers.source import Source, SourceError

log = logging.getLogger(__name__)


class Pace(NamedTuple):
    rate: float | None
    speed: float | None


class Row(NamedTuple):
    value: bytes
    kind: int
    origin: Origin | None


def send_source(source: Source, streams: list[str], pace: Pace, settings: WorkerSettings) -> None:
    """Stopping it, with Ctrl-C or SIGTERM, still delivers what it has sent."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    collect_rarely()  # each send makes several objects, which live until it is confirmed
    reader, topic = Reader(source), settings.topic_names.events
    keys = [os.fsencode(stream) for stream in streams]
    linger_ms = 5 if pace.rate or pace.speed else 50  # larger requests cost less, but come later
    with plain_kafka_errors(settings):
        publisher = Publisher(settings.producer_options(), topic, linger_ms)
        with publisher, closing(reader.blocks()) as blocks, suppress(KeyboardInterrupt):
            rows = _rows(blocks, settings.paths)
            for row in _paced(rows, pace, settings.paths.ts if settings.paths else "ts"):
                _send(publisher, row, keys)
    log.info("Delivered %s records to %s", f"{publisher.delivered:,}", topic)
    if reader.rejected:
        raise SourceError(f"{reader.rejected:,} damaged rows of {source.name} were not sent")


def _rows(blocks: Blocks, paths: Fields | None) -> Iterator[Row]:
    for block in blocks:
        values = block.values(special_paths(paths) if paths else None)
        yield from map(Row, values, block.kinds.tolist(), block.origins)


def _send(publisher: Publisher, row: Row, keys: list[bytes]) -> None:
    suffix, headers = b"", None
    if row.origin:
        # A topic's own streams stay apart, under the new name.
        suffix = b"/" + row.origin.key if row.origin.key else b""
        # Kafka allows a header with no value, but kafka-python won't send one.
        headers = [(name, content or b"") for name, content in row.origin.record.headers]
    for key in keys:
        publisher.send(key + suffix, row.value, headers=headers)


def _paced(rows: Iterator[Row], pace: Pace, time_field: str) -> Iterator[Row]:
    if not pace.speed:
        return at_rate(rows, pace.rate) if pace.rate else rows
    first = next(rows, None)
    if first is None or _time_of(first, time_field) is None:
        raise SourceError(
            "--speed needs the time of each event, in ISO 8601 or as seconds since 1970: "
            f"a column of times, or the field {time_field}. Use --rate without one"
        )
    return at_speed(chain([first], rows), lambda row: _time_of(row, time_field), pace.speed)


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
