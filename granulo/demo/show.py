"""Running the demo's stream, with a live view in a terminal and plain lines in a pipe."""

from collections.abc import Iterator
from contextlib import suppress

import click
from rich.console import Console
from rich.live import Live

from granulo.backtesting.run import Backtest
from granulo.backtesting.summary import print_summary, summarise
from granulo.demo.view import View
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.warm_up import compile_models
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.pacing import at_rate
from granulo.producers.source import Disturbances

SOURCE = "synthetic:rotating-gaussians,deviation=0.55,change_at=600,quarter_turn=1350"
STORY = "Two classes circle each other, with 1% of the events planted as outliers."
OUTLIER_SHARE = 0.01
FRAMES_PER_SECOND = 12
EVENTS_PER_LINE = 500


def run_demo(settings: ProcessorSettings, events: int, rate: float) -> None:
    compile_models(settings)  # or the view would stand still meanwhile
    source = open_source(SOURCE, SourceOptions(limit=events))
    source = disturb(source, Disturbances(plant_outliers=OUTLIER_SHARE))
    run, console = Backtest(source, settings, stream="demo"), Console()
    view = View(run, STORY)
    if console.is_terminal:
        per_frame = max(1, round(rate / FRAMES_PER_SECOND))
        with Live(console=console, auto_refresh=False) as live, suppress(KeyboardInterrupt):
            for _ in at_rate(_frames(run, view, per_frame), rate / per_frame):
                live.update(view.frame(console.size), refresh=True)
    else:
        click.echo(STORY)
        for _ in _frames(run, view, EVENTS_PER_LINE):
            click.echo(view.line())
    click.echo()
    print_summary(summarise(run))


def _frames(run: Backtest, view: View, size: int) -> Iterator[None]:
    """Run it, and stop after every `size` events and at the end."""
    for block in run.reader.source.blocks:
        for step in run.feed(block, lambda: size - run.events % size):
            view.add(step)
            if run.events % size == 0 or run.events == run.reader.source.length:
                yield
