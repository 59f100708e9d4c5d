"""`granulo export`"""

from typing import Any

import click

from granulo.cli.files import replacing
from granulo.cli.options import cluster_options, stream_argument


@click.command()
@stream_argument
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@cluster_options
def export(stream: str, partition: int | None, file: str, **flags: Any) -> None:
    """Save a stream's models and waiting events to FILE, as of its last checkpoint."""
    from granulo.cli.settings import load_settings
    from granulo.pipeline.storage.changelog import find_stream
    from granulo.pipeline.storage.model_files import saved_file

    found = find_stream(load_settings(flags), stream, partition, needs_events=True).live()
    with replacing(file) as output:
        output.write(saved_file(found))
