"""Running a demo, with a live view in a terminal and plain lines in a pipe."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import click
import numpy as np
from rich.console import Console
from rich.live import Live

from granulo.demo.granules import GranulesDemo
from granulo.demo.payments import PaymentsDemo
from granulo.producers.pacing import at_rate

Demo = PaymentsDemo | GranulesDemo

FRAMES_PER_SECOND = 12
# Events between two frames. Each divides the last, so every rate stops at that one's multiples.
STEPS = 1, 5, 25, 100, 250, 500


def run_demo(demo: Demo, rate: float | None) -> None:
    console, rate = Console(), rate or demo.rate
    if console.is_terminal:
        step = max(size for size in STEPS if size <= max(rate / FRAMES_PER_SECOND, 1))
        with Live(console=console, auto_refresh=False) as live, suppress(KeyboardInterrupt):
            for _ in at_rate(_steps(demo, step), rate / step):
                live.update(demo.frame(console.size), refresh=True)
    else:
        click.echo(demo.story)
        due = demo.events_per_line
        for events in _steps(demo, STEPS[-1]):
            if events >= due:
                click.echo(demo.line())
                due += demo.events_per_line
    click.echo()
    demo.conclude()


def _steps(demo: Demo, size: int) -> Iterator[int]:
    """Run it, and stop after every `size` events and at the end. Gives the events so far."""
    events, is_shown = 0, False
    for block in demo.source.blocks:
        numbers = events + block.is_event.cumsum()
        stops = (np.flatnonzero(block.is_event & (numbers % size == 0)) + 1).tolist()
        for start, end in pairwise(sorted({0, *stops, len(block)})):
            demo.feed(block[start:end])
            events = int(numbers[end - 1])
            if is_shown := end in stops:
                yield events
    if not is_shown:
        yield events
