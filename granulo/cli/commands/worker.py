"""`granulo worker`"""

from typing import Any

import click

from granulo.cli.options import cluster_options, model_options


@click.command()
@cluster_options
@model_options
@click.option(
    "--from",
    "start_from",
    type=click.Choice(["earliest", "latest"]),
    help="Where a new group starts.  [default: earliest]",
)
@click.option("--retire", metavar="NAME", multiple=True, help="Drop a model from stored streams.")
@click.option(
    "--allow-loss",
    is_flag=True,
    default=None,
    help="Start even though stored streams don't fit the settings.",
)
@click.option("--metrics-port", type=int, help="Serve /metrics, /healthz and /readyz here.")
@click.option("--metrics-host", help="The address for that port.  [default: 127.0.0.1]")
def worker(**flags: Any) -> None:
    """Learn from the events topic, and publish predictions."""
    from granulo.cli.settings import load_settings
    from granulo.pipeline.worker.app import run_worker

    run_worker(load_settings(flags))
