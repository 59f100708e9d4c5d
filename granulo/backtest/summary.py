"""The result of a backtest, as JSON or as a table."""

from collections import Counter
from typing import Any

import click

from granulo.backtest.run import Backtest
from granulo.backtest.warnings import warn_of_likely_mistakes
from granulo.cli.terminal import percent, print_table
from granulo.pipeline.settings import BASELINES
from granulo.pipeline.stream import Stream

Summary = dict[str, Any]

BASELINE_TITLES = {"majority": "majority class", "no_change": "repeat last label"}


def summarise(run: Backtest) -> Summary:
    """Over all the run's streams."""
    streams, source, confusions = run.streams, run.reader.source, run.tally.confusions
    warn_of_likely_mistakes(run)
    late = Counter(dict.fromkeys(("joined", "duplicate", "orphan", "expired", "waiting"), 0))
    for stream in streams:
        late.update(stream.waiting.outcomes)
        late.update(orphan=stream.waiting.unmatched_labels, waiting=len(stream.waiting))
    return {
        "events": run.tally.events,
        "rejected": run.reader.rejected,
        "streams": len(streams),
        "features": list(source.features or {name: 0 for s in streams for name in s.space.types}),
        "classes": confusions[BASELINES[0]].actual(),
        "hidden_labels": run.tally.hidden_labels,
        "late_labels": late,
        "input_drifts": [drift["event"] for drift in run.drifts if drift["signal"] == "input"],
        "baselines": {name: confusions[name].scores()["accuracy"] for name in BASELINES},
        "models": {
            name: confusions[name].scores() | _sizes(streams, name) | _drifts(run, name)
            for name in run.tally.predictors
            if name not in BASELINES
        },
    }


def _sizes(streams: list[Stream], name: str) -> Summary:
    members = [member for s in streams for member in s.models.members if member.name == name]
    return {
        "granules": sum(int(member.model.counts().held) for member in members),
        "outliers": sum(member.outliers for member in members),
    }


def _drifts(run: Backtest, name: str) -> Summary:
    own = [drift for drift in run.drifts if drift["signal"] == "error" and drift["model"] == name]
    return {"drifts": [drift["event"] for drift in own]}


def print_summary(summary: Summary) -> None:
    counts = {
        "events": summary["events"],
        "streams": summary["streams"] if summary["streams"] > 1 else 0,
        "features": len(summary["features"]),
        "classes": len(summary["classes"]),
        "rejected": summary["rejected"],
        "hidden labels": summary["hidden_labels"],
        "input drifts": len(summary["input_drifts"]),
    }
    click.echo(_counted(counts))
    if late := _counted(summary["late_labels"]):
        click.echo(f"Late labels: {late}")
    rows = [
        [
            name,
            percent(model["accuracy"]),
            "-" if model["kappa"] is None else f"{model['kappa']:.3f}",
            f"{model['granules']:,}",
            f"{model['outliers']:,}",
            f"{len(model['drifts']):,}",
        ]
        for name, model in summary["models"].items()
    ]
    rows += [
        [BASELINE_TITLES[name], percent(value)] for name, value in summary["baselines"].items()
    ]
    click.echo()
    print_table(["model"], ["accuracy", "kappa", "granules", "outliers", "drifts"], rows)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
