"""The entry point: the subcommands, and how a user's mistake is shown."""

import sys

import click

from granulo.cli.commands.backtest import backtest
from granulo.cli.commands.check import check
from granulo.cli.commands.demo import demo
from granulo.cli.commands.export import export
from granulo.cli.commands.produce import produce
from granulo.cli.commands.relay import relay
from granulo.cli.commands.reproduce import reproduce
from granulo.cli.commands.reset import reset
from granulo.cli.commands.rules import rules
from granulo.cli.commands.serve import serve
from granulo.cli.commands.sources import sources
from granulo.cli.commands.streams import streams
from granulo.cli.commands.tail import tail
from granulo.cli.commands.worker import worker
from granulo.cli.terminal import configure_output, printable
from granulo.pipeline.errors import PipelineError
from granulo.producers.source import SourceError


@click.group(
    commands=[
        backtest,
        check,
        demo,
        export,
        produce,
        relay,
        reproduce,
        reset,
        rules,
        serve,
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
