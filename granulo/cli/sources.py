"""Opening the source that a command's flags describe."""

from dataclasses import fields
from typing import Any, TypeVar

from granulo.cli.options import Flags
from granulo.pipeline.kafka.cluster import plain_kafka_errors
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Disturbances, Source, SourceError, TableOptions

Options = TypeVar("Options", bound=Any)


def source_from(flags: Flags, settings: WorkerSettings) -> Source:
    more = {"table": _pick(TableOptions, flags), "kafka": settings.client_options()}
    with plain_kafka_errors(settings):
        source = open_source(flags["source"], _pick(SourceOptions, flags | more))
    disturbances = _pick(Disturbances, flags)
    if disturbances and settings.fields and source.is_verbatim:
        raise SourceError(
            "disturbances need events in Granulo's own form, so they can't go with the `fields` "
            "settings; save the events as a table, and disturb that"
        )
    return disturb(source, disturbances)


def _pick(kind: type[Options], flags: Flags) -> Options:
    options: Options = kind(**{field.name: flags[field.name] for field in fields(kind)})
    return options
