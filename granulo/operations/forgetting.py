"""Sending `forget`, and gathering the workers' answers to it."""

import logging
import time
from typing import Any

import orjson

from granulo.operations.commands import send_forget
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import ClusterSettings, plain_kafka_errors
from granulo.pipeline.kafka.consuming import in_order_of_time, partitions_of, reader, start_at
from granulo.pipeline.storage.forgotten import Entity

log = logging.getLogger(__name__)


def forget_and_wait(
    settings: ClusterSettings, entity: Entity, seconds: float
) -> tuple[int, list[dict[str, Any]]]:
    """Return how many partitions it went to, and the confirmations that came in time."""
    partitions, by_partition = 0, dict[int, dict[str, Any]]()
    try:
        with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
            alerts = partitions_of(consumer, settings.topic_names.alerts)
            start_at(consumer, consumer.end_offsets(alerts))
            partitions, deadline = send_forget(settings, entity), time.monotonic() + seconds
            for record in in_order_of_time(consumer, None):
                if record and record.key == entity.key:
                    alert = orjson.loads(record.value)
                    if alert["type"] == Command.FORGET and entity.feature in alert["features"]:
                        # A command that was sent twice finds nothing the second time.
                        by_partition.setdefault(alert["partition"], alert)
                if len(by_partition) == partitions or time.monotonic() > deadline:
                    break
    except PipelineError as error:  # someone who may not read alerts can still erase
        partitions = partitions or send_forget(settings, entity)
        log.warning("The command was sent, but its confirmations can't be read: %s", error)
    return partitions, list(by_partition.values())
