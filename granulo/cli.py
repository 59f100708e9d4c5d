"""The entry point: the subcommands, and how a user's mistake is shown."""

import sys

import click

from granulo.commands.backtest import backtest
from granulo.commands.demo import demo
from granulo.commands.export import export
from granulo.commands.produce import produce
from granulo.commands.relay import relay
from granulo.commands.reproduce import reproduce
from granulo.commands.reset import reset
from granulo.commands.rules import rules
from granulo.commands.sources import sources
from granulo.commands.streams import streams
from granulo.commands.tail import tail
from granulo.commands.worker import worker
from granulo.terminal import configure_output, printable
from pipeline.errors import PipelineError
from producers.source import SourceError


@click.group(
    commands=[
        backtest,
        demo,
        export,
        produce,
        relay,
        reproduce,
        reset,
        rules,
        sources,
        streams,
        tail,
        worker,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="granulo")
@click.option("-v", "--verbose", is_flag=True, help="Show the Kafka clients' own logs too.")
def granulo(verbose: bool) -> None:
    """Online classification for Kafka, with granular models."""
    configure_output(verbose)


def main() -> None:
    try:
        granulo()
    except (PipelineError, SourceError, OSError) as error:  # the last for a full disk, say
        click.echo(f"Error: {printable(str(error))}", err=True)
        sys.exit(1)
