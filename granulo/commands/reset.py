"""`granulo reset`"""

import os
from typing import Any

import click

from granulo.options import cluster_options, stream_argument
from pipeline.errors import quoted


@click.command()
@stream_argument
@click.option("--yes", is_flag=True, help="Don't ask.")
@cluster_options
def reset(stream: str, partition: int | None, yes: bool, **flags: Any) -> None:
    """Make a stream forget everything.

    The command joins the events topic, so the worker applies it after the events already there.
    """
    from granulo.settings import load_settings
    from granulo.stored import stored_stream
    from pipeline.cluster import plain_kafka_errors
    from pipeline.records import RESET_HEADER
    from producers.publisher import Publisher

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
