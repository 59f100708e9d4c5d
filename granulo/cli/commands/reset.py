"""`granulo reset`"""

import os
from typing import Any

import click

from granulo.cli.options import cluster_options, stream_argument
from granulo.pipeline.errors import quoted


@click.command()
@stream_argument
@click.option("--yes", is_flag=True, help="Don't ask.")
@cluster_options
def reset(stream: str, partition: int | None, yes: bool, **flags: Any) -> None:
    """Make a stream forget everything.

    The command joins the events topic, so the worker applies it after the events already there.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.stored import stored_stream
    from granulo.pipeline.kafka.cluster import plain_kafka_errors
    from granulo.pipeline.records import RESET_HEADER
    from granulo.producers.publisher import Publisher

    settings = load_settings(flags)
    found = stored_stream(settings, stream, partition)
    if not yes:
        question = f"Forget what {quoted(stream)} has learned from {found.events:,} events?"
        click.confirm(question, abort=True, err=True)
    with (
        plain_kafka_errors(settings),
        Publisher(settings.client_options(), settings.topic_names.events) as publisher,
    ):
        publisher.send(
            os.fsencode(stream), b"{}", partition=found.partition, headers=[RESET_HEADER]
        )
    click.echo("Sent. A reset record on the alerts topic will confirm it.", err=True)
