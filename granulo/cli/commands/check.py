"""`granulo check`"""

from typing import Any

import click

from granulo.cli.options import cluster_options, model_options
from granulo.cli.terminal import printable
from granulo.pipeline.errors import PipelineError


@click.command()
@cluster_options
@model_options
def check(**flags: Any) -> None:
    """Try a worker's settings, and say what to fix. It changes nothing.

    It tries the connection, the rights, the topics and the registry, and shows how the latest
    records would be read.
    """
    from granulo.cli.settings import load_settings
    from granulo.operations.check import check

    problems = 0
    for is_fine, text in check(load_settings(flags)):
        problems += not is_fine
        click.echo(f"{'ok ' if is_fine else 'FIX'}  {printable(text)}")
    if problems:
        raise PipelineError(f"{problems} thing(s) to fix before a worker will run well.")
