"""`granulo relay`"""

from typing import Any

import click

from granulo.cli.options import cluster_options


@click.command()
@click.argument("sources", metavar="TOPIC...", nargs=-1, required=True)
@click.option("--stream", metavar="NAME", help="The key for every record.  [default: its own]")
@click.option(
    "--partitioner",
    type=click.Choice(["murmur2", "crc32"]),
    default="murmur2",
    show_default=True,
    help="The events' producer's: murmur2 in Java and kafka-python, crc32 in librdkafka.",
)
@cluster_options
def relay(sources: tuple[str, ...], stream: str | None, partitioner: str, **flags: Any) -> None:
    """Bring labels from their own topic to their stream's partition.

    It copies each TOPIC into the events topic, in order of time, until SIGTERM.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.relay import run_relay

    run_relay(load_settings(flags), list(sources), stream, partitioner)
