"""`granulo backtest`"""

from typing import Any, BinaryIO

import click

from granulo.options import model_options, settings_options, source_options, take_source


@click.command()
@source_options
@model_options
@click.option("--stream", metavar="NAME", help="The stream's name.  [default: the source's]")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option(
    "--predictions",
    type=click.File("wb", atomic=True),
    metavar="FILE",
    help="Write the predictions topic's records here, one a line; - prints only them.",
)
@settings_options
def backtest(stream: str | None, as_json: bool, predictions: BinaryIO | None, **flags: Any) -> None:
    """Score the models on SOURCE, with no broker.

    SOURCE is a file (- is standard input), uci:iris or synthetic:rotating-gaussians.
    The predictions are exactly those that a worker would publish.
    """
    from granulo.backtesting import Backtest
    from granulo.settings import load_settings
    from granulo.summary import print_json, print_table, summarise

    if flags["loop"] and not flags["limit"]:
        raise click.UsageError("A backtest has to end: give --loop a --limit.")
    settings = load_settings(flags)
    run = Backtest(take_source(flags), settings, stream)
    for outputs in run.batches():
        if predictions:
            predictions.writelines(value + b"\n" for _, value in outputs.predictions)
    summary = summarise(run)
    if not (predictions and predictions.name == "<stdout>"):
        (print_json if as_json else print_table)(summary)
