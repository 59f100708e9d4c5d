"""The demo of payments: a model that goes on learning, beside the same model frozen."""

import math
from itertools import pairwise, takewhile
from textwrap import fill
from typing import cast

import click
from rich.console import ConsoleDimensions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from granulo.backtesting.history import History
from granulo.backtesting.measures import Outcomes
from granulo.backtesting.run import Backtest
from granulo.cli.terminal import print_table
from granulo.demo.canvas import Canvas
from granulo.models.arrays import NONE
from granulo.operations.entities import chosen
from granulo.pipeline.settings import ProcessorSettings
from granulo.producers.blocks import Block
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Disturbances
from granulo.producers.synthetic.payments import Payments

PAYMENTS, DELAY = Payments(), "1d..3d"
DAYS, FROZEN_DAY, RECENT_DAYS = 80, 15, 4
FROZEN_AT = FROZEN_DAY * PAYMENTS.per_day
MARKS = {"Granulo": ("●", "cyan"), "frozen": ("○", "yellow")}
WIDTH, AXIS_WIDTH = 80, 4
CLOSING_LINES = 14  # that are printed under the chart, which should stay in view


class PaymentsDemo:
    """It holds two runs over the same records, of which the second is paused on `FROZEN_DAY`."""

    story = (
        f"Generated card payments: {PAYMENTS.fraud:.0%} are frauds, "
        "and labels come 1 to 3 days late.\n"
        f"Two models learn alike until day {FROZEN_DAY}. Then one is frozen, and learns no more."
    )
    rate, events_per_line = 8000, 5 * PAYMENTS.per_day

    def __init__(self, settings: ProcessorSettings, events: int | None) -> None:
        self._length = events or DAYS * PAYMENTS.per_day
        source = open_source("synthetic:payments", SourceOptions(limit=self._length))
        self.source = disturb(source, Disturbances(delay_labels=DELAY))
        self._runs = [Backtest(self.source, settings, "demo", keeps_history=True) for _ in MARKS]
        self._curve: dict[int, list[float]] = {}  # both models' recent scores, by event

    @property
    def _events(self) -> int:
        return self._runs[0].events

    @property
    def _changes(self) -> list[int]:
        """The first event of each new scheme so far."""
        return list(takewhile(self._events.__ge__, (event for event, _ in PAYMENTS.changes())))

    def feed(self, block: Block) -> None:
        """A block must end at `FROZEN_AT`."""
        for run in self._runs:
            list(run.feed(block))
        if self._events >= FROZEN_AT:
            self._runs[1].stream.join.progress.is_paused = True

    def line(self) -> str:
        scores = zip(MARKS, map(_shown, _recent(self._outcomes())), strict=True)
        named = ", ".join(f"{name} {score}" for name, score in scores)
        return f"day {_day(self._events):>2}  recent average precision: {named}"

    def frame(self, size: ConsoleDimensions) -> RenderableType:
        self._curve[self._events] = recent = _recent(self._outcomes())
        legend = Text(f"Day {_day(self._events)}. Recent average precision:", "bold")
        for (name, (glyph, colour)), score in zip(MARKS.items(), recent, strict=True):
            legend.append(f"   {glyph} {name} {_shown(score)}", colour)
        height = min(max(size.height - CLOSING_LINES, 3), 21)
        return Group(Text(self.story), "", legend, self._chart(min(size.width, 2 * WIDTH), height))

    def conclude(self) -> None:
        if self._events <= FROZEN_AT:
            click.echo(f"It ended before day {FROZEN_DAY} had passed, so the two are still alike.")
            return
        outcomes = self._outcomes()
        click.echo("Half of the fraud is always by stolen cards, and the other half changes.")
        click.echo(f"Average precision (1 is perfect, and guessing gets {PAYMENTS.fraud}):\n")
        first, end = FROZEN_AT + 1, self._events + 1
        stretches = pairwise([first, *self._changes, end])
        rows = [_row(outcomes, a, b, PAYMENTS.scheme_at(a)) for a, b in stretches]
        rows += [_row(outcomes, first, end, "all of these")] if len(rows) > 1 else []
        print_table(["days", "the other half is"], list(MARKS), rows)
        whose = " and each ".join(chosen(self._runs[0].streams)["entities"])
        found = f"Granulo chose by itself to keep a history of each {whose}. " if whose else ""
        hint = "This gives its full results, and takes a file of your own too:"
        click.echo("\n" + fill(found + hint, WIDTH))
        click.echo(
            f"  granulo backtest synthetic:payments --limit {self._length} --delay-labels {DELAY}"
        )

    def _outcomes(self) -> list[Outcomes]:
        """Each has the events whose labels have come, so both have the same."""
        return [
            Outcomes(
                cast(History, run.history),
                run.stream.models.published.name,
                run.totals.classes.get("fraud", NONE),
            )
            for run in self._runs
        ]

    def _chart(self, width: int, height: int) -> RenderableType:
        canvas = Canvas(max(width - AXIS_WIDTH, 1), height, (0, 1))
        for change in self._changes:
            canvas.rule(change / self._length, PAYMENTS.scheme_at(change))
        for model, mark in reversed(list(enumerate(MARKS.values()))):
            canvas.curve({at / self._length: own[model] for at, own in self._curve.items()}, *mark)
        axis = ["  1┤", *["   │"] * (height - 2), "  0┤"]
        chart = Table.grid()
        chart.add_row(Text("\n".join(axis), "dim"), canvas.text())
        return chart


def _row(outcomes: list[Outcomes], first: int, end: int, what: str) -> list[str]:
    scores = (
        own.score("average_precision", *own.numbers.searchsorted([first, end])) for own in outcomes
    )
    return [f"{_day(first)} to {_day(end - 1)}", what, *map(_shown, scores)]


def _recent(outcomes: list[Outcomes]) -> list[float]:
    end = len(outcomes[0].numbers)
    start = max(end - RECENT_DAYS * PAYMENTS.per_day, 0)
    return [own.score("average_precision", start, end) for own in outcomes]


def _day(event: int) -> int:
    return math.ceil(event / PAYMENTS.per_day)


def _shown(score: float) -> str:
    return "-" if math.isnan(score) else f"{score:.2f}"
