"""Noticing a saved model that no stream will start from."""

from collections.abc import Iterator, Mapping

from granulo.pipeline.errors import listed, quoted
from granulo.pipeline.inputs.records import stream_name
from granulo.pipeline.kafka.topics import Topic
from granulo.pipeline.settings import ANY_STREAM
from granulo.pipeline.worker.settings import WorkerSettings


def impossible_names(settings: WorkerSettings, topics: Mapping[str, Topic]) -> Iterator[str]:
    """A message for each, where the settings decide the streams' names."""
    if settings.stream_per == "partition":
        events = topics.get(settings.topic_names.events)
        partitions = events.partitions if events else settings.topics.partitions
        numbers = range(1 if settings.topics.sources else partitions)
        names = [stream_name(None, number) for number in numbers]
    elif settings.topics.sources and not settings.stream_path:
        names = [settings.prefix]
    else:
        return
    for name in sorted(settings.warm_start.keys() - {ANY_STREAM, *names}):
        yield (
            f"warm_start names {quoted(name)}, but no stream will have that name, so its file is "
            f'not used. These settings give {listed(names)}. Name one of those, or "*" for any.'
        )


def unmet_names(settings: WorkerSettings, streams: set[str]) -> str | None:
    """A message if some of these streams have no file, while a file has none of them."""
    unused, without = settings.warm_start.keys() - streams, streams - settings.warm_start.keys()
    if not ((unused := unused - {ANY_STREAM}) and without):
        return None
    return (
        f"warm_start names {listed(sorted(unused))}, but the records so far are for "
        f"{listed(sorted(streams))}. A file is used only by the stream with exactly its name."
    )
