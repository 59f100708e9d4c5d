"""The entry point: the subcommands, and how a user's mistake is shown."""

import os
import signal
import sys

import click

from granulo.cli.commands.backtest import backtest
from granulo.cli.commands.check import check
from granulo.cli.commands.compile import compile_all
from granulo.cli.commands.demo import demo
from granulo.cli.commands.export import export
from granulo.cli.commands.forget import forget
from granulo.cli.commands.pause import pause, resume
from granulo.cli.commands.produce import produce
from granulo.cli.commands.relay import relay
from granulo.cli.commands.reproduce import reproduce
from granulo.cli.commands.reset import reset
from granulo.cli.commands.rollback import rollback
from granulo.cli.commands.rules import rules
from granulo.cli.commands.serve import serve
from granulo.cli.commands.snapshots import snapshots
from granulo.cli.commands.sources import sources
from granulo.cli.commands.streams import streams
from granulo.cli.commands.tail import tail
from granulo.cli.commands.worker import worker
from granulo.cli.terminal import configure_output, printable
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.garbage import collect_rarely
from granulo.producers.source import SourceError


@click.group(
    commands=[
        backtest,
        check,
        compile_all,
        demo,
        export,
        forget,
        pause,
        produce,
        relay,
        reproduce,
        reset,
        resume,
        rollback,
        rules,
        serve,
        snapshots,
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


def _stop_at_once(number: int, _: object) -> None:
    """Python's own way, which is the system's default, does nothing in a container's process 1."""
    context = click.get_current_context(silent=True)
    is_server = context and context.command in (relay, serve, worker)
    os._exit(0 if is_server else 128 + number)  # a server has its own handler once it has work


def main() -> None:
    signal.signal(signal.SIGTERM, _stop_at_once)
    collect_rarely()  # or collections would take a tenth of the start
    try:
        granulo()
    except (PipelineError, SourceError, OSError) as error:  # the last for a full disk, say
        click.echo(f"Error: {printable(str(error))}", err=True)
        sys.exit(1)
