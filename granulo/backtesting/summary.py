"""The result of a backtest, as JSON or as a table."""

from collections import defaultdict
from collections.abc import Iterator
from textwrap import fill
from typing import Any

import click

from granulo.backtesting.label_notes import about_label_file, notes_on_labels
from granulo.backtesting.run import Backtest
from granulo.backtesting.warnings import warn_of_likely_mistakes
from granulo.cli.terminal import decimal, percent, print_table, printable
from granulo.models.arrays import NONE
from granulo.models.forecasts import MOST_RANKS
from granulo.operations.entities import chosen
from granulo.pipeline.errors import quoted
from granulo.pipeline.labels.join import OUTCOMES
from granulo.pipeline.outputs.metrics.readings import Series, counters, sizes
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts
from granulo.pipeline.scoring.scores import Confusion
from granulo.pipeline.settings import BASELINES

Summary = dict[str, Any]

BASELINE_TITLES = {"majority": "majority class", "no_change": "repeat last label"}
SCORE_TITLES = {"auc": "AUC", "average_precision": "avg precision", "log_loss": "log loss"}
LEAST_LEAD = 0.02  # the share of the baseline's errors that a model must save, to count as better
USEFUL_AUC = 0.6
LISTED_DRIFTS = 8
PROBLEM_KEYS = "stream", "event", "problem", "feature", "message"


def summarise(run: Backtest) -> Summary:
    """Over all the run's streams."""
    run.count_pending()  # a demo may have been cut short
    streams, confusions = run.streams, run.totals.confusions
    warn_of_likely_mistakes(run)
    counts: defaultdict[Series, int] = defaultdict(int)
    for stream in streams:
        for series, value in (counters(stream) | sizes(stream)).items():
            counts[series] += int(value)
    late = {outcome: counts["late_labels", outcome] for outcome in OUTCOMES}
    late["orphan"] += run.orphans
    unreadable = {s[1]: n for s, n in counts.items() if s[0] == "unreadable_values" and n}
    unscored = ProbabilityCounts.empty(bins=1)
    first = next(iter(run.totals.probabilities.values()), unscored)
    own = {model.name for stream in streams for model in stream.models}
    has_clock = all(alert["problem"] != "clock" for alert in run.problems)
    positive = first.positive(run.decision_class)
    return {
        "events": run.events,
        "rejected": run.reader.rejected,
        "streams": len(streams),
        "features": _features(run),
        **chosen(streams),
        "unreadable_values": unreadable,
        "classes": confusions[BASELINES[0]].actual(),
        "hidden_labels": run.hidden_labels,
        "late_labels": late | {"waiting": counts["waiting_events",]},
        "label_file": about_label_file(run, late["orphan"]),
        "unknown_share": late["unknown"]
        / max(late["unknown"] + confusions[BASELINES[0]].total(), 1),
        "thinned_events": counts["thinned_events",],
        "month_of_waiting": run.traffic.month_of_waiting(run.events, streams)
        if has_clock
        else None,
        "data_quality": [{name: alert[name] for name in PROBLEM_KEYS} for alert in run.problems],
        "input_drifts": [drift["event"] for drift in run.drifts if drift["signal"] == "input"],
        "baselines": {name: confusions[name].accuracy() for name in BASELINES},
        "positive_class": list(run.totals.classes)[positive] if positive != NONE else None,
        "has_decision": bool(run.settings.decision and run.settings.decision.changes_predictions),
        "chance": first.chance_scores(run.decision_class),
        "models": {
            name: {
                "scored": confusion.total(),
                "accuracy": confusion.accuracy(),
                "estimated_accuracy": run.totals.estimated_accuracy(name),
                "kappa": confusion.kappa(),
                "balanced_accuracy": confusion.balanced_accuracy(),
                **run.totals.probabilities.get(name, unscored).scores(run.decision_class),
                "beats_majority": _beats(confusion, confusions[BASELINES[0]]),
                "granules": counts["granules", name] if name in own else None,
                "outliers": counts["outliers", name] if name in own else None,
                "drifts": [
                    d["event"] for d in run.drifts if (d["signal"], d["model"]) == ("error", name)
                ],
            }
            for name, confusion in confusions.items()
            if name not in BASELINES
        },
    }


def _features(run: Backtest) -> list[str]:
    """Those of a table are in its order, without any that its stream has left out."""
    learned = {name: None for stream in run.streams for name in stream.fields.features}
    left_out = {name for stream in run.streams[:1] for name in stream.fields.left_out}
    return [name for name in run.reader.source.features if name not in left_out] or list(learned)


def _beats(model: Confusion, baseline: Confusion) -> bool | None:
    """The events that came before any label are left out: neither could predict them."""
    if not (model and baseline):
        return None
    unpredictable = min(model.predicted()[None], baseline.predicted()[None])
    own, usual = ((c.errors() - unpredictable) / c.total() for c in (model, baseline))
    return own < (1 - LEAST_LEAD) * usual


def verdicts(summary: Summary) -> Iterator[str]:
    """What an accuracy that looks high would hide."""
    if any(alert["problem"] == "one_class" for alert in summary["data_quality"]):
        return  # that says more, and the baseline has learned the wrong class too
    for name, model in summary["models"].items():
        # A decision gives up accuracy on purpose.
        is_decided = summary["has_decision"] and (model["auc"] or 0) >= USEFUL_AUC
        is_judged = model["granules"] is not None and len(summary["classes"]) > 1 and not is_decided
        if is_judged and model["beats_majority"] is False:
            commonest = quoted(max(summary["classes"], key=summary["classes"].get))
            verdict = (
                f"{name} is no better than always predicting the commonest class, {commonest}: "
                f"its accuracy is {percent(model['accuracy'])}, "
                f"against {percent(summary['baselines']['majority'])}."
            )
            if (model["auc"] or 0) >= USEFUL_AUC:
                verdict += (
                    " Its probabilities do rank the events. To act on them, set decision.class "
                    "with decision.threshold or decision.share, and judge it by its AUC."
                )
            yield verdict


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
    if aggregates := summary["aggregates"]:
        whose = ", ".join(summary["entities"]) or "the stream"
        click.echo(fill(printable(f"Histories of {whose}: {', '.join(aggregates)}"), width=100))
    if late := _counted(summary["late_labels"]):
        click.echo(f"Late labels: {late}")
    for note in notes_on_labels(summary):
        click.echo(fill(printable(note), width=100))
    if thinned := summary["thinned_events"]:
        click.echo(f"For lack of room, only a sample waited: {thinned:,} events were left out.")
    if late and (month := summary["month_of_waiting"]):
        budgets = " and ".join(f"budgets.{name}={size:_}" for name, size in month.items())
        click.echo(f"To wait 30 days, this traffic needs {budgets}")
    if unreadable := summary["unreadable_values"]:
        by_feature = {f"of {printable(name)}": count for name, count in unreadable.items()}
        click.echo(f"Unreadable values, taken as missing: {_counted(by_feature)}")
    if not summary["classes"]:
        _print_unscored(summary)
        return
    rows = [
        [
            name,
            percent(model["accuracy"]),
            percent(model["estimated_accuracy"]),
            percent(model["balanced_accuracy"]),
            decimal(model["kappa"]),
            *("" if model[n] is None else f"{model[n]:,}" for n in ("granules", "outliers")),
            f"{len(model['drifts']):,}",
        ]
        for name, model in summary["models"].items()
    ]
    rows += [
        [BASELINE_TITLES[name], percent(value)] for name, value in summary["baselines"].items()
    ]
    click.echo()
    print_table(
        ["model"],
        ["accuracy", "estimated", "balanced", "kappa", "granules", "outliers", "drifts"],
        rows,
    )
    if summary["chance"]["log_loss"] is not None:
        _print_probability_scores(summary)
    for verdict in verdicts(summary):
        click.echo("\n" + fill(printable(verdict), width=100))


def _print_unscored(summary: Summary) -> None:
    drifts = [f"{event:,}" for event in summary["input_drifts"]]
    where = "; ".join(drifts[:LISTED_DRIFTS]) + "; …" * (len(drifts) > LISTED_DRIFTS)
    click.echo("No label was scored, so there is no accuracy.")
    click.echo(f"The inputs drifted at event {where}." if drifts else "The inputs did not drift.")
    models = {name: m for name, m in summary["models"].items() if m["outliers"] is not None}
    has_estimate = any(model["estimated_accuracy"] for model in models.values())
    rows = [
        [
            name,
            f"{m['outliers']:,}",
            percent(m["outliers"] / summary["events"]),
        ]
        + [percent(m["estimated_accuracy"])] * has_estimate
        for name, m in models.items()
    ]
    click.echo()
    print_table(["model"], ["outliers", "share", *["estimated"] * has_estimate], rows)


def _print_probability_scores(summary: Summary) -> None:
    scored = {name: m for name, m in summary["models"].items() if m["log_loss"] is not None}
    rows = [
        [name, *(decimal(scores[metric]) for metric in SCORE_TITLES)]
        for name, scores in (scored | {"class shares": summary["chance"]}).items()
    ]
    positive = summary["positive_class"]
    subject = "each class against the rest" if positive is None else printable(quoted(positive))
    if len(summary["classes"]) > MOST_RANKS:
        subject += f" (from each event's {MOST_RANKS} likeliest classes, which understates the AUC)"
    click.echo(f"\nProbabilities, for {subject}:\n")
    print_table(["model"], list(SCORE_TITLES.values()), rows)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
