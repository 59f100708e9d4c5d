"""Opening the source that a command's flags describe."""

from dataclasses import fields
from typing import Any, TypeVar

from granulo.cli.options import Flags
from granulo.pipeline.kafka.cluster import plain_kafka_errors
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import OwnTopics, SourceOptions, open_source
from granulo.producers.source import Disturbances, Source, TableOptions

Options = TypeVar("Options", bound=Any)


def source_from(flags: Flags, settings: WorkerSettings) -> Source:
    table = _pick(TableOptions, flags).under(settings)
    own = OwnTopics(
        settings.topic_names.events,
        settings.topics.sources,
        settings.topics.labels,
        settings.prefix,
    )
    more = {
        "table": table,
        "kafka": settings.client_options(),
        "own_topics": own,
        "has_fields": bool(settings.paths),
    }
    with plain_kafka_errors(settings):
        source = open_source(flags["source"], _pick(SourceOptions, flags | more))
    return disturb(source, _pick(Disturbances, flags), settings, settings.readers())


def _pick(kind: type[Options], flags: Flags) -> Options:
    options: Options = kind(**{f.name: flags[f.name] for f in fields(kind) if f.name in flags})
    return options
