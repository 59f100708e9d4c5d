"""`granulo rollback`"""

from typing import Any

import click

from granulo.cli.options import cluster_options, stream_argument
from granulo.cli.terminal import percent
from granulo.pipeline.errors import quoted


@click.command()
@stream_argument
@click.option(
    "--to",
    "when",
    metavar="WHEN",
    required=True,
    help="A version's number. Or the last one up to a prediction's version (v5120), a time "
    "(2026-03-01T13:00Z) or an age (2h).",
)
@click.option("--yes", is_flag=True, help="Don't ask.")
@cluster_options
def rollback(stream: str, partition: int | None, when: str, yes: bool, **flags: Any) -> None:
    """Return a stream's models to an earlier version, and keep its waiting events.

    The command joins the events topic, so the worker applies it after the events already there.
    The present models become a version too.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.commands import (
        choose_version,
        find_to_command,
        read_version,
        send_command,
        time_of,
    )
    from granulo.pipeline.commands.messages import Command

    settings = load_settings(flags)
    found = find_to_command(settings, stream, partition)
    version = choose_version(found, when)
    packed = read_version(settings, found, version)
    click.echo(
        f"Version {version.number} is from {time_of(version)}, after {version.events:,} events. "
        f"Its accuracy was {percent(version.standing.accuracy)}.",
        err=True,
    )
    if not yes:
        click.confirm(f"Return {quoted(stream)} to it?", abort=True, err=True)
    send_command(settings, found, Command.ROLLBACK, packed, version.time)
    click.echo("Sent. A rollback record on the alerts topic will confirm it.", err=True)
