"""The result of a backtest, as JSON or as a table."""

from collections import defaultdict
from typing import Any

import click

from granulo.backtest.run import Backtest
from granulo.backtest.warnings import warn_of_likely_mistakes
from granulo.cli.terminal import percent, print_table, printable
from granulo.pipeline.labels.join import OUTCOMES
from granulo.pipeline.metrics.readings import Series, counters, sizes
from granulo.pipeline.settings import BASELINES

Summary = dict[str, Any]

BASELINE_TITLES = {"majority": "majority class", "no_change": "repeat last label"}


def summarise(run: Backtest) -> Summary:
    """Over all the run's streams."""
    streams, confusions = run.streams, run.confusions
    warn_of_likely_mistakes(run)
    counts: defaultdict[Series, int] = defaultdict(int)
    for stream in streams:
        for series, value in (counters(stream) | sizes(stream)).items():
            counts[series] += int(value)
    late = {outcome: counts["late_labels", outcome] for outcome in OUTCOMES}
    late["orphan"] += sum(len(stream.join.early) for stream in streams)
    unreadable = {s[1]: n for s, n in counts.items() if s[0] == "unreadable_values" and n}
    return {
        "events": run.events,
        "rejected": run.reader.rejected,
        "streams": len(streams),
        "features": list(
            run.reader.source.features or {n: 0 for s in streams for n in s.schema.votes}
        ),
        "unreadable_values": unreadable,
        "classes": confusions[BASELINES[0]].actual(),
        "hidden_labels": run.hidden_labels,
        "late_labels": late | {"waiting": counts["waiting_events",]},
        "input_drifts": [drift["event"] for drift in run.drifts if drift["signal"] == "input"],
        "baselines": {name: confusions[name].accuracy() for name in BASELINES},
        "models": {
            name: {
                "scored": confusion.total(),
                "accuracy": confusion.accuracy(),
                "kappa": confusion.kappa(),
                "granules": counts["granules", name],
                "outliers": counts["outliers", name],
                "drifts": [
                    d["event"] for d in run.drifts if (d["signal"], d["model"]) == ("error", name)
                ],
            }
            for name, confusion in confusions.items()
            if name not in BASELINES
        },
    }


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
    if unreadable := summary["unreadable_values"]:
        by_feature = {f"of {printable(name)}": count for name, count in unreadable.items()}
        click.echo(f"Unreadable values, taken as missing: {_counted(by_feature)}")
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
