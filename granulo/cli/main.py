"""The entry point: the subcommands, and how a user's mistake is shown."""

import os
import pkgutil
import signal
import sys
from collections.abc import Iterator
from importlib import import_module

import click

from granulo.cli import commands
from granulo.cli.terminal import configure_output, printable
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.garbage import collect_rarely
from granulo.producers.source import SourceError

SERVERS = "relay", "serve", "worker"


def _subcommands() -> Iterator[click.Command]:
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        defined = vars(import_module(module.name)).values()
        yield from (one for one in defined if isinstance(one, click.Command))


@click.group(
    commands=list(_subcommands()),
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
    is_server = context and context.command.name in SERVERS
    os._exit(0 if is_server else 128 + number)  # a server has its own handler once it has work


def main() -> None:
    signal.signal(signal.SIGTERM, _stop_at_once)
    collect_rarely()  # or collections would take a tenth of the start
    try:
        granulo()
    except (PipelineError, SourceError, OSError) as error:  # the last for a full disk, say
        click.echo(f"Error: {printable(str(error))}", err=True)
        sys.exit(1)
