"""Opening the source that a command's flags describe."""

from dataclasses import fields
from typing import Any, TypeVar

from granulo.options import Flags
from pipeline.cluster import plain_kafka_errors
from pipeline.worker.settings import WorkerSettings
from producers.disturbances.apply import disturb
from producers.opening import SourceOptions, open_source
from producers.source import Disturbances, Source, SourceError, TableOptions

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
