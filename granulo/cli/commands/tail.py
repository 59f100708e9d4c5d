"""`granulo tail`"""

from contextlib import suppress
from itertools import islice
from typing import Any

import click

from granulo.cli.options import COUNT, cluster_options
from granulo.cli.terminal import printable


@click.command()
@click.argument(
    "topic", type=click.Choice(["predictions", "alerts", "dead-letters"]), default="predictions"
)
@click.option("--stream", metavar="NAME", help="Show only this stream.")
@click.option(
    "--from",
    "start",
    type=click.Choice(["earliest", "recent", "latest"]),
    default="recent",
    show_default=True,
    help="recent: the last ten.",
)
@click.option(
    "--follow/--no-follow", default=True, help="Wait for more, or stop at the present end."
)
@click.option("--limit", type=COUNT, metavar="N", help="Stop after N records.")
@cluster_options
def tail(
    topic: str, stream: str | None, start: str, follow: bool, limit: int | None, **flags: Any
) -> None:
    """Follow predictions, alerts or dead letters."""
    from granulo.cli.settings import load_settings
    from granulo.operations.tail import read_topic

    settings = load_settings(flags)
    name = getattr(settings.topic_names, topic.replace("-", "_"))
    with suppress(KeyboardInterrupt):
        for value in islice(read_topic(settings, name, stream, start, follow), limit):
            click.echo(printable(value.decode(errors="replace")))
