"""`granulo reset`"""

from pathlib import Path
from typing import Any

import click

from granulo.cli.options import cluster_options, stream_argument
from granulo.pipeline.errors import quoted


@click.command()
@stream_argument
@click.option(
    "--from",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Start from this saved model.  [default: the stream's warm_start]",
)
@click.option("--remove", is_flag=True, help="Start from no file, so that nothing stays stored.")
@click.option("--yes", is_flag=True, help="Don't ask.")
@cluster_options
def reset(
    stream: str, partition: int | None, file: Path | None, remove: bool, yes: bool, **flags: Any
) -> None:
    """Make a stream forget everything, or start again from a file.

    The command joins the events topic, so the worker applies it after the events already there.
    `granulo rollback` can undo it.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.commands import find_to_command, send_command
    from granulo.pipeline.commands.messages import Command, pack
    from granulo.pipeline.settings import ANY_STREAM
    from granulo.pipeline.storage.model_files import read_model_file
    from granulo.pipeline.storage.snapshots import MAIN

    settings = load_settings(flags)
    if file and remove:
        raise click.UsageError("Give --from or --remove, not both.")
    if not (file or remove):
        file = settings.warm_start.get(stream) or settings.warm_start.get(ANY_STREAM)
    packed = pack(read_model_file(file, stream, settings)[0][MAIN]) if file else None
    found = find_to_command(settings, stream, partition)
    if not file:
        found.live()
    if not yes:
        events, then = found.stream.events if found.stream else 0, f", and start from {file}"
        question = f"Forget what {quoted(stream)} has learned from {events:,} events"
        click.confirm(f"{question}{then if file else ''}?", abort=True, err=True)
    send_command(settings, found, Command.START if file else Command.RESET, packed)
    click.echo("Sent. A reset record on the alerts topic will confirm it.", err=True)
