"""`granulo demo`"""

from typing import Any

import click

from granulo.cli.options import COUNT, POSITIVE, model_options, settings_options


@click.command()
@model_options
@click.option(
    "--limit",
    type=COUNT,
    default=6000,
    show_default=True,
    metavar="N",
    help="Stop after N events.",
)
@click.option(
    "--rate",
    type=POSITIVE,
    default=300,
    show_default=True,
    metavar="N",
    help="Events a second, in a terminal.",
)
@settings_options
def demo(limit: int, rate: float, **flags: Any) -> None:
    """Watch a model follow a drifting stream. Needs no broker."""
    from granulo.cli.settings import load_settings
    from granulo.demo.show import run_demo

    run_demo(load_settings(flags), limit, rate)
