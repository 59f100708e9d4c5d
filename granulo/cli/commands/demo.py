"""`granulo demo`"""

from typing import Any

import click

from granulo.cli.options import COUNT, POSITIVE, model_options, settings_options


@click.command()
@model_options
@click.option("--limit", type=COUNT, metavar="N", help="Stop after N events.")
@click.option("--rate", type=POSITIVE, metavar="N", help="Events a second, in a terminal.")
@settings_options
def demo(limit: int | None, rate: float | None, **flags: Any) -> None:
    """Watch Granulo follow fraud as it changes, beside a frozen model. Needs no broker.

    With --model or --preset, watch that model's granules follow two moving classes instead.
    """
    from granulo.cli.settings import load_settings
    from granulo.demo.granules import GranulesDemo
    from granulo.demo.payments import PaymentsDemo
    from granulo.demo.show import run_demo
    from granulo.pipeline.warm_up import compile_models

    settings = load_settings(flags)
    compile_models(settings)  # or the view would stand still meanwhile
    is_chosen = flags["model"] or flags["preset"] or settings.specs()[0].kind != "ensemble"
    run_demo((GranulesDemo if is_chosen else PaymentsDemo)(settings, limit), rate)
