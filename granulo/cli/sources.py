"""Opening the source that a command's flags describe."""

from dataclasses import fields
from typing import Any, TypeVar

import click

from granulo.cli.options import Flags
from granulo.pipeline.kafka.cluster import plain_kafka_errors
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.producers.disturbances.apply import disturb
from granulo.producers.labels.reading import read_labels
from granulo.producers.labels.replay import with_labels
from granulo.producers.opening import OwnTopics, SourceOptions, open_source
from granulo.producers.source import Disturbances, Source, TableOptions

Options = TypeVar("Options", bound=Any)


def source_from(flags: Flags, settings: WorkerSettings) -> Source:
    label_file = flags.get("label_file")
    if flags.get("no_label") and (flags.get("label") or label_file):
        raise click.UsageError("--no-label goes with neither --label nor --labels.")
    if label_file == flags["source"]:
        raise click.UsageError("The source and its labels need a file of their own.")
    table = _pick(TableOptions, flags | {"has_label_file": bool(label_file)}).under(settings)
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
    options, wanted = _pick(SourceOptions, flags | more), _pick(Disturbances, flags)
    readers = settings.readers()
    with plain_kafka_errors(settings):
        source = open_source(flags["source"], options)
        if label_file:
            labels = read_labels(label_file, settings, table)
            source = with_labels(source, labels, settings, options, wanted, readers)
    return disturb(source, wanted, settings, readers)


def _pick(kind: type[Options], flags: Flags) -> Options:
    options: Options = kind(**{f.name: flags[f.name] for f in fields(kind) if f.name in flags})
    return options
