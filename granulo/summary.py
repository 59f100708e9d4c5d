"""The result of a backtest, as JSON or as a table."""

import logging
import re
import unicodedata
from typing import Any

import click
import orjson
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from granulo.backtesting import Backtest
from granulo.terminal import percent, printable
from pipeline.errors import quoted
from pipeline.settings import BASELINES
from pipeline.stream import Stream
from pipeline.values import NUMBER

log = logging.getLogger(__name__)

Summary = dict[str, Any]

BASELINE_TITLES = {"majority": "majority class", "no_change": "repeat last label"}


def summarise(run: Backtest) -> Summary:
    stream = run.stream
    _warn_of_twin_classes(stream)
    _warn_of_numbers_as_text(stream, run.reader.source.features)
    scores, waiting = stream.panel.scores(), stream.waiting
    return {
        "events": stream.events,
        "rejected": run.reader.rejected,
        "features": list(run.reader.source.features or stream.space.types),
        "classes": dict(zip(stream.classes, stream.panel.class_counts.tolist(), strict=True)),
        "late_labels": {
            "joined": waiting.outcomes["joined"],
            "duplicate": waiting.outcomes["duplicate"],
            "orphan": waiting.outcomes["orphan"] + waiting.unmatched_labels,
            "expired": waiting.outcomes["expired"],
            "waiting": len(waiting),
        },
        "baselines": {name: scores[name].accuracy for name in BASELINES},
        "models": {
            member.name: {
                "scored": scores[member.name].scored,
                "accuracy": scores[member.name].accuracy,
                "kappa": scores[member.name].kappa,
                "granules": int(member.model.census().held),
                "outliers": member.outliers,
            }
            for member in stream.panel.members
        },
    }


def print_json(summary: Summary) -> None:
    click.echo(printable(orjson.dumps(summary).decode()))


def print_table(summary: Summary) -> None:
    click.echo(
        f"{summary['events']:,} events, {len(summary['features']):,} features, "
        f"{len(summary['classes']):,} classes, {summary['rejected']:,} rejected"
    )
    if late := [f"{count:,} {what}" for what, count in summary["late_labels"].items() if count]:
        click.echo(f"Late labels: {', '.join(late)}")
    table = Table("model", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in ("accuracy", "kappa", "granules", "outliers"):
        table.add_column(heading, justify="right")
    for name, model in summary["models"].items():
        kappa = "-" if model["kappa"] is None else f"{model['kappa']:.3f}"
        counts = (f"{model[count]:,}" for count in ("granules", "outliers"))
        table.add_row(Text(printable(name), "bold"), percent(model["accuracy"]), kappa, *counts)
    for name, accuracy in summary["baselines"].items():
        table.add_row(BASELINE_TITLES[name], percent(accuracy), style="dim")
    Console().print("", table)


def _warn_of_twin_classes(stream: Stream) -> None:
    spellings: dict[str, str] = {}
    for label in stream.classes:
        plain = re.sub(r"\.$", "", unicodedata.normalize("NFKC", label).casefold())
        if (twin := spellings.setdefault(plain, label)) != label:
            log.warning("%s and %s were learned as two classes.", quoted(twin), quoted(label))


def _warn_of_numbers_as_text(stream: Stream, table_columns: tuple[str, ...]) -> None:
    categories = [column for column in stream.space.columns if column.category]
    wordy = {c.feature for c in categories if not NUMBER.fullmatch(c.category or "")}
    for name in sorted({c.feature for c in categories} - wordy - set(table_columns)):
        log.warning(
            "Feature %s was learned as a category, because its numbers are quoted. "
            "If they are measurements, add --set features.%s=number.",
            *(quoted(name), name),
        )
