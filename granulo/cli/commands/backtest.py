"""`granulo backtest`"""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from granulo.cli.files import replacing
from granulo.cli.gates import HIGHER_IS_BETTER, LOWER_IS_BETTER, Gate, GateType, failures
from granulo.cli.options import SHARE, cluster_options, model_options, source_options
from granulo.cli.terminal import print_json
from granulo.pipeline.errors import PipelineError

log = logging.getLogger(__name__)

FILE = click.Path(dir_okay=False, allow_dash=True)
OUTPUTS = ("predictions", "alerts", "report", "save")


@click.command()
@source_options
@model_options
@click.option("--stream", metavar="NAME", help="The stream's name.  [default: the source's]")
@click.option("--amount", metavar="COLUMN", help="Count what each threshold catches in this too.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option("--predictions", type=FILE, help="Write that topic's records; - prints only them.")
@click.option("--alerts", type=FILE, help="The same for the alerts topic.")
@click.option("--report", type=FILE, help="Write a page of charts, as HTML.")
@click.option("--save", type=FILE, help="Write the learned models, for rules or a warm start.")
@click.option(
    "--min-accuracy", type=SHARE, metavar="SHARE", help="Fail if the first model is below this."
)
@click.option(
    "--min",
    "least",
    type=GateType(HIGHER_IS_BETTER),
    multiple=True,
    help=f"The same for {', '.join(HIGHER_IS_BETTER)}.",
)
@click.option(
    "--max",
    "most",
    type=GateType(LOWER_IS_BETTER),
    multiple=True,
    help=f"Fail if it is above this in {', '.join(LOWER_IS_BETTER)}.",
)
@cluster_options
def backtest(
    as_json: bool, min_accuracy: float | None, least: list[Gate], most: list[Gate], **flags: Any
) -> None:
    """Score the models on SOURCE, with no worker.

    SOURCE is a file (- is standard input), or one of those that `granulo sources` lists.
    The predictions are exactly those that a worker would publish.
    """
    from granulo.backtesting.headline import verdicts
    from granulo.backtesting.report.trends import Granules
    from granulo.backtesting.run import Backtest, stored_columns, without_labels
    from granulo.backtesting.summary import print_summary, summarise
    from granulo.cli.settings import load_settings
    from granulo.cli.sources import source_from
    from granulo.pipeline.garbage import collect_rarely
    from granulo.pipeline.kafka.cluster import plain_kafka_errors
    from granulo.pipeline.storage.model_files import saved_file

    paths = {name: flags[name] for name in OUTPUTS if flags[name]}
    _check(flags, list(paths.values()))
    settings = load_settings(flags)
    settings = without_labels(settings) if flags["no_label"] else settings
    source = source_from(flags | {"stored": stored_columns(settings, flags["stream"])}, settings)
    run = Backtest(
        source, settings, flags["stream"], settings.readers(), flags["amount"], "report" in paths
    )
    collect_rarely()
    granules = Granules()
    with ExitStack() as stack, plain_kafka_errors(settings):
        files = {
            name: stack.enter_context(replacing(path, is_private=name == "save"))
            for name, path in paths.items()
        }
        for step in granules.steps(run) if "report" in files else run.steps():
            for topic in files.keys() & {"predictions", "alerts"}:
                files[topic].writelines(one.value + b"\n" for one in getattr(step.outputs, topic))
        summary = summarise(run)
        if "save" in files:
            files["save"].write(saved_file(run.stream))
        if "report" in files:
            from granulo.backtesting.report.page import render

            files["report"].write(render(run, summary, granules).encode())
    if "-" not in paths.values():
        (print_json if as_json else print_summary)(summary)
    if as_json or "-" in paths.values():
        for verdict in verdicts(summary):
            log.warning("%s", verdict)

    gates = [*least, *most, *([] if min_accuracy is None else [Gate("accuracy", min_accuracy)])]
    if failed := list(failures(gates, next(iter(summary["models"].values())))):
        raise PipelineError(" ".join(failed))


def _check(flags: dict[str, Any], outputs: list[str]) -> None:
    if flags["loop"] and not flags["limit"]:
        raise click.UsageError("A backtest has to end: give --loop a --limit.")
    if flags["source"].startswith("kafka:") and flags["stream"]:
        raise click.UsageError(
            "A topic's keys name its streams; choose one with kafka:TOPIC,key=KEY."
        )
    paths = flags["source"], flags["label_file"], *outputs
    files = [Path(path).resolve() for path in paths if path not in ("-", None)]
    if len(set(files)) < len(files) or outputs.count("-") > 1:
        raise click.UsageError("The source, its labels and each output need a file of their own.")
