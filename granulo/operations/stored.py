"""The workers' stored streams, read from the changelog without disturbing them."""

from collections import defaultdict
from collections.abc import Iterator

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.kafka.cluster import ClusterSettings, plain_kafka_errors
from granulo.pipeline.kafka.topics import find_topic
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import by_stream, load_checkpoint
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.snapshots import load_stream
from granulo.pipeline.stream import Stream
from granulo.producers.topics import in_order_of_time, partitions_of, reader


def stored_streams(settings: ClusterSettings, name: str | None = None) -> Iterator[Stream]:
    """As of each partition's last checkpoint."""
    changelog = settings.topic_names.changelog
    if find_topic(settings, changelog) is None:
        raise PipelineError(
            f"There is no topic {changelog} yet. Start a worker, or check --prefix."
        )
    tables: defaultdict[int, dict[str, bytes]] = defaultdict(dict)
    with plain_kafka_errors(settings), reader(settings.client_options()) as consumer:
        partitions = partitions_of(consumer, changelog)
        consumer.assign(partitions)
        for record in filter(None, in_order_of_time(consumer, consumer.end_offsets(partitions))):
            table, key = tables[record.partition], record.key.decode(errors="replace")
            if record.value is None:
                table.pop(key, None)
            else:
                table[key] = record.value

    defaults = ProcessorSettings()
    for partition in sorted(tables):
        try:
            checkpoint = load_checkpoint(tables.pop(partition))
            for found, snapshot in by_stream(checkpoint.parts if checkpoint else {}).items():
                if name in (None, found):
                    yield load_stream(found, partition, migrate(snapshot), defaults, Quota(0))
        except UnreadableStateError as error:
            raise PipelineError(
                f"Partition {partition} of {changelog} can't be read: {error}"
            ) from error


def stored_stream(settings: ClusterSettings, name: str, partition: int | None) -> Stream:
    found = [s for s in stored_streams(settings, name) if partition in (None, s.partition)]
    if not found:
        where = "" if partition is None else f" on partition {partition}"
        raise PipelineError(
            f"No stream {quoted(name)} has been stored{where}. "
            "`granulo streams` lists those that have."
        )
    if len(found) > 1:
        partitions = " and ".join(str(stream.partition) for stream in found)
        raise PipelineError(
            f"Stream {quoted(name)} is on partitions {partitions}: give --partition."
        )
    return found[0]
