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
    """Save a stream's models to FILE, as of their last checkpoint."""
    from granulo.cli.settings import load_settings
    from granulo.pipeline.storage.changelog import stored_stream
    from granulo.pipeline.storage.snapshots import saved_model

    found = stored_stream(load_settings(flags), stream, partition)
    with replacing(file) as output:
        output.write(saved_model(found))
