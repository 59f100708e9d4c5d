"""The worker's forwarder, in a process of its own."""

import asyncio
import os

from granulo.pipeline.formats.copies import MOST_VALUE_BYTES
from granulo.pipeline.forwarding.forwarder import Forwarder, Job
from granulo.pipeline.forwarding.routes import ByKey
from granulo.pipeline.kafka.cluster import ClusterSettings, admin_client
from granulo.pipeline.kafka.partitioning import HASHES
from granulo.pipeline.kafka.topics import prepare_events_topic, source_topic
from granulo.pipeline.tasks import until_stopped
from granulo.pipeline.worker.faust_internals import patch_clients


def run_relay(
    settings: ClusterSettings, sources: list[str], stream: str | None, partitioner: str
) -> None:
    """Until SIGTERM or SIGINT."""
    settings.topic_names.check_sources(sorted(set(sources)))
    with admin_client(settings) as admin:
        for name in sources:
            source_topic(admin, name)
    prepare_events_topic(settings)
    patch_clients(sources, MOST_VALUE_BYTES)
    route = ByKey(os.fsencode(stream) if stream else None, HASHES[partitioner])
    forwarder = Forwarder(settings, Job(dict.fromkeys(sources, False), route))
    asyncio.run(until_stopped(forwarder.run()))
