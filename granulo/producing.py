"""Sending a source to Kafka."""

import logging
import os
import signal
from contextlib import closing, suppress

from granulo.progress import Reader
from pipeline.cluster import ClusterSettings, plain_kafka_errors
from producers.pacing import at_rate
from producers.publisher import Publisher
from producers.source import Source, SourceError

log = logging.getLogger(__name__)


def send_source(source: Source, stream: str, rate: float | None, settings: ClusterSettings) -> None:
    """Stopping it, with Ctrl-C or SIGTERM, still delivers what it has sent."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reader, topic, key = Reader(source), settings.topic_names.events, os.fsencode(stream)
    with plain_kafka_errors(settings):
        publisher = Publisher(settings.client_options(), topic)
    try:
        with publisher, closing(reader.rows()) as rows, suppress(KeyboardInterrupt):
            for row in at_rate(rows, rate) if rate else rows:
                publisher.send(key, row.value)
    finally:
        log.info(
            "Delivered %s records to %s as stream %s", f"{publisher.delivered:,}", topic, stream
        )
    if reader.rejected:
        raise SourceError(f"{reader.rejected:,} damaged rows of {source.name} were not sent")
