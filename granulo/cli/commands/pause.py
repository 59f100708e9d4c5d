"""`granulo pause` and `granulo resume`"""

from typing import Any

import click

from granulo.cli.options import cluster_options, stream_argument


@click.command()
@stream_argument
@cluster_options
def pause(stream: str, partition: int | None, **flags: Any) -> None:
    """Stop a stream's learning. It goes on predicting, and labels still score it."""
    _send("pause", stream, partition, flags)


@click.command()
@stream_argument
@cluster_options
def resume(stream: str, partition: int | None, **flags: Any) -> None:
    """Let a paused stream learn again, from the labels that come from now on."""
    _send("resume", stream, partition, flags)


def _send(command: str, stream: str, partition: int | None, flags: dict[str, Any]) -> None:
    from granulo.cli.settings import load_settings
    from granulo.operations.commands import find_to_command, send_command
    from granulo.pipeline.commands.messages import Command

    settings = load_settings(flags)
    found = find_to_command(settings, stream, partition)
    found.live()
    send_command(settings, found, Command(command))
    click.echo(f"Sent. A {command} record on the alerts topic will confirm it.", err=True)
