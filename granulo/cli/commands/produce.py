"""`granulo produce`"""

import secrets
from typing import Any

import click

from granulo.cli.options import POSITIVE, cluster_options, source_options
from granulo.cli.terminal import printable


@click.command()
@source_options
@click.option("--stream", metavar="NAME", help="The record key.  [default: a new name]")
@click.option(
    "--streams", type=click.IntRange(1), default=1, metavar="N", help="Send as NAME-1 to NAME-N."
)
@click.option("--rate", type=POSITIVE, metavar="N", help="Records a second, in each stream.")
@click.option(
    "--speed", type=POSITIVE, metavar="X", help="Follow the events' times, X times as fast."
)
@cluster_options
def produce(
    stream: str | None, streams: int, rate: float | None, speed: float | None, **flags: Any
) -> None:
    """Send SOURCE to Kafka, and print the stream's name.

    SOURCE is a file (- is standard input), or one of those that `granulo sources` lists.
    """
    from granulo.cli.settings import load_settings
    from granulo.cli.sources import source_from
    from granulo.operations.produce import Pace, send_source
    from granulo.pipeline.decoding.places import special_paths
    from granulo.pipeline.kafka.topics import prepare_events_topic

    if rate and speed:
        raise click.UsageError("Give --rate or --speed, not both.")
    settings = load_settings(flags)
    source = source_from(flags, settings)
    is_json = not (settings.schema_file or settings.format == "debezium")
    if settings.paths and not (source.is_verbatim or (source.features and is_json)):
        raise click.UsageError(
            f"The `fields` settings describe other JSON than {source.name} gives."
        )
    if settings.paths and flags["incumbent"] and not special_paths(settings.paths)[-1]:
        raise click.UsageError("Under `fields`, name the incumbent's column in fields.incumbent.")
    is_ticket_copied = settings.paths and settings.label_fields.entity
    if flags["label_file"] and (
        settings.schema_file or (is_ticket_copied and settings.label_schema_file)
    ):
        raise click.UsageError(
            "Labels are sent as JSON, which a worker with that schema file won't read."
        )
    prepare_events_topic(settings)
    stream = stream or f"{source.name}-{secrets.token_hex(3)}"
    names = [stream] if streams == 1 else [f"{stream}-{number + 1}" for number in range(streams)]
    click.echo("\n".join(map(printable, names)))
    send_source(source, names, Pace(rate, speed), settings)
