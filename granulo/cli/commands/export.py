"""`granulo export`"""

from typing import Any

import click

from granulo.cli.files import replacing
from granulo.cli.options import cluster_options, stream_argument


@click.command()
@stream_argument
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@click.option(
    "--at",
    "when",
    metavar="WHEN",
    help="An earlier version, by its number. Or the last one up to a prediction's version (v5120), "
    "a time (2026-03-01T13:00Z) or an age (2h).",
)
@cluster_options
def export(stream: str, partition: int | None, file: str, when: str | None, **flags: Any) -> None:
    """Save a stream's models and waiting events to FILE, as of its last checkpoint.

    An earlier version has no waiting events. The file holds values from events, so only its owner
    may read it.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.commands import choose_version, load_version, time_of
    from granulo.pipeline.storage.changelog import find_stream
    from granulo.pipeline.storage.model_files import saved_file

    settings = load_settings(flags)
    found = find_stream(settings, stream, partition, needs_events=True)
    if when is None or (found.stream and when == f"v{found.stream.version}"):
        model, chosen = found.live(), "The present model is"
    else:
        model = load_version(settings, found, version := choose_version(found, when))
        chosen = f"Version {version.number}, from {time_of(version)}, is"
    with replacing(file) as output:
        output.write(saved_file(model))
    if when is not None:
        is_short = when.startswith("v") and (gap := int(when[1:]) - model.version)
        rest = f" That is {gap:,} events and labels before {when}." if is_short else ""
        click.echo(f"{chosen} at v{model.version}, after {model.events:,} events.{rest}", err=True)
