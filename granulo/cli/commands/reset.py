"""`granulo reset`"""

import filecmp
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
@click.option("--models-only", is_flag=True, help="Leave out the file's waiting events.")
@click.option("--remove", is_flag=True, help="Start from no file, so that nothing stays stored.")
@click.option("--yes", is_flag=True, help="Don't ask.")
@cluster_options
def reset(
    stream: str,
    partition: int | None,
    file: Path | None,
    models_only: bool,
    remove: bool,
    yes: bool,
    **flags: Any,
) -> None:
    """Make a stream forget everything, or start again from a file.

    The command joins the events topic, so the worker applies it after the events already there.
    `granulo rollback` can undo it.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.commands import find_to_command, send_command
    from granulo.pipeline.commands.messages import Command, pack
    from granulo.pipeline.settings import ANY_STREAM
    from granulo.pipeline.storage.model_files import file_of, read_model_file, read_warm_start

    settings = load_settings(flags)
    if file and remove:
        raise click.UsageError("Give --from or --remove, not both.")
    own, shared = settings.warm_start.get(stream), settings.warm_start.get(ANY_STREAM)
    file = None if remove else file or own or shared
    packed, then = None, ""
    if file:
        is_shared = _is_same(file, shared) and not _is_same(file, own)
        snapshot, saved = (
            read_warm_start(ANY_STREAM, settings)
            if is_shared
            else read_model_file(file, stream, settings, not models_only)
        )
        part = "what any stream gets of" if is_shared else "all that is in"
        packed, then = pack(file_of(snapshot)), f", and start from {part} {file}"
        then += f" and its {saved.waiting:,} waiting events" if saved.waiting else ""
    found = find_to_command(settings, stream, partition)
    if not file:
        found.live()
    if not yes:
        events = found.stream.events if found.stream else 0
        question = f"Forget what {quoted(stream)} has learned from {events:,} events"
        click.confirm(f"{question}{then}?", abort=True, err=True)
    send_command(settings, found, Command.START if file else Command.RESET, packed)
    click.echo("Sent. A reset record on the alerts topic will confirm it.", err=True)


def _is_same(file: Path, other: Path | None) -> bool:
    return bool(other and file.is_file() and other.is_file() and filecmp.cmp(file, other, False))
