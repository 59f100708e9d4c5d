"""`granulo produce`"""

import secrets
from typing import Any

import click

from granulo.options import cluster_options, settings_options, source_options, take_source
from granulo.terminal import printable


@click.command()
@source_options
@click.option("--stream", metavar="NAME", help="The record key.  [default: a new name]")
@click.option(
    "--rate", type=click.FloatRange(0, min_open=True), metavar="N", help="Events a second."
)
@cluster_options
@settings_options
def produce(stream: str | None, rate: float | None, **flags: Any) -> None:
    """Send SOURCE to Kafka, and print the stream's name.

    SOURCE is a file (- is standard input), uci:iris or synthetic:rotating-gaussians.
    """
    from granulo.producing import send_source
    from granulo.settings import load_settings
    from pipeline.cluster import prepare_events_topic

    settings = load_settings(flags)
    source = take_source(flags)
    prepare_events_topic(settings)
    stream = stream or f"{source.name}-{secrets.token_hex(3)}"
    click.echo(printable(stream))
    send_source(source, stream, rate, settings)
