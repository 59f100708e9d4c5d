"""Running the demo's stream, with a live view in a terminal and plain lines in a pipe."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import click
from rich.console import Console
from rich.live import Live

from granulo.backtesting.run import Backtest
from granulo.backtesting.summary import print_summary, summarise
from granulo.demo.view import View
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.pacing import at_rate
from granulo.producers.source import Disturbances, Row

SOURCE = "synthetic:rotating-gaussians,deviation=0.55,change_at=600,quarter_turn=1350"
STORY = "Two classes circle each other, with 1% of the events planted as outliers."
OUTLIER_SHARE = 0.01
FRAMES_PER_SECOND = 12
EVENTS_PER_LINE = 500


def run_demo(settings: ProcessorSettings, events: int, rate: float) -> None:
    source = open_source(SOURCE, SourceOptions(limit=events))
    source = disturb(source, Disturbances(plant_outliers=OUTLIER_SHARE))
    run, console = Backtest(source, settings, stream="demo"), Console()
    view = View(run, STORY)
    if console.is_terminal:
        per_frame = max(1, round(rate / FRAMES_PER_SECOND))
        with Live(console=console, auto_refresh=False) as live, suppress(KeyboardInterrupt):
            for rows in at_rate(_groups(run, per_frame), rate / per_frame):
                view.feed(rows)
                live.update(view.frame(console.size), refresh=True)
    else:
        click.echo(STORY)
        for rows in _groups(run, EVENTS_PER_LINE):
            view.feed(rows)
            click.echo(view.line())
    click.echo()
    print_summary(summarise(run))


def _groups(run: Backtest, size: int) -> Iterator[list[Row]]:
    rows = (row for row in run.reader.source.rows if isinstance(row, Row))
    while group := list(islice(rows, size)):
        yield group
