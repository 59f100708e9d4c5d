"""The result of a backtest, as JSON or for a terminal."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from textwrap import fill
from typing import Any

import click

from granulo.backtesting.changes import AlarmTimes, judge_changes
from granulo.backtesting.headline import Summary, caveats, counted, headline, verdicts
from granulo.backtesting.label_notes import about_label_file, notes_on_labels
from granulo.backtesting.measures import RANKING, Outcomes, ranking_scores
from granulo.backtesting.run import Backtest
from granulo.backtesting.tables import changes_table, score_tables, thresholds_table
from granulo.backtesting.warnings import warn_of_likely_mistakes
from granulo.cli.terminal import print_table, printable
from granulo.models.arrays import NONE
from granulo.operations.entities import chosen
from granulo.pipeline.labels.join import OUTCOMES
from granulo.pipeline.outputs.metrics.readings import Series, counters, sizes
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts
from granulo.pipeline.scoring.scores import Confusion, fitting_measure
from granulo.pipeline.settings import BASELINES

LEAST_LEAD = 0.02  # the share of the baseline's errors that a model must save, to count as better
LISTED_DRIFTS = 8
PROBLEM_KEYS = "stream", "event", "problem", "feature", "message"

UNREAD = {
    "unreadable_values": "Unreadable values, taken as missing",
    "cut_values": "Long values, read up to limits.text_length",
}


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
    unread = {
        kind: {series[1]: n for series, n in counts.items() if series[0] == kind and n}
        for kind in UNREAD
    }
    unscored = ProbabilityCounts.empty(bins=1)
    first = next(iter(run.totals.probabilities.values()), unscored)
    own = {model.name for stream in streams for model in stream.models}
    has_clock = all(alert["problem"] != "clock" for alert in run.problems)
    positive, decision = first.positive(run.decision_class), run.settings.decision
    measure = fitting_measure(confusions[BASELINES[0]].actual().values())
    focus, per_day = _focus(run, measure), run.traffic.events_per_day() if has_clock else None
    models = {name: _scores(run, name) for name in confusions if name not in BASELINES}
    for name, model in models.items():
        model |= {n: counts[n, name] if name in own else None for n in ("granules", "outliers")}
        # A model that gives no probabilities has no average precision.
        fitting = measure if measure == "accuracy" or model["log_loss"] is not None else "f1"
        model |= _acting(run, name, focus, per_day) | _changes(run, name, focus, fitting)
    published = next(iter(models.values()))
    return {
        "events": run.events,
        "rejected": run.reader.rejected,
        "streams": len(streams),
        "features": _features(run),
        **chosen(streams),
        "text": sorted({name for stream in streams for name in stream.text_features}),
        **unread,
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
        "input_drifts": _input_drifts(run),
        "baselines": {name: confusions[name].accuracy() for name in BASELINES},
        "positive_class": list(run.totals.classes)[positive] if positive != NONE else None,
        "has_decision": run.decision_class != NONE
        and bool(decision and decision.changes_predictions),
        "measure": measure,
        "focus_class": None if focus == NONE else list(run.totals.classes)[focus],
        "amount": run.amounts.feature if run.amounts else None,
        "events_per_day": per_day,
        "last_unanswered": run.totals.last_unanswered or None,
        "known_changes": published["known_changes"],
        "chance": first.chance_scores(run.decision_class),
        "models": models,
    }


def _focus(run: Backtest, measure: str) -> int:
    """The class to act on: the decision's, the commonest of the rare ones, or else the rarest."""
    actual = run.totals.confusions[BASELINES[0]].actual()
    # Of equals, the latest comes last, as for the positive class.
    numbers = sorted(run.totals.classes.items(), key=lambda pair: -actual[pair[0]])
    present = [number for name, number in numbers if actual[name]]
    if len(present) < 2:
        return NONE
    if run.decision_class in present:
        return run.decision_class
    return present[-1 if measure == "accuracy" else 1]


def _scores(run: Backtest, name: str) -> dict[str, Any]:
    confusion = run.totals.confusions[name]
    probabilities = run.totals.probabilities.get(name, ProbabilityCounts.empty(bins=1))
    return {
        "scored": confusion.scored(),
        "unanswered": run.events - run.totals.answered[name],
        "accuracy": confusion.accuracy(),
        "estimated_accuracy": run.totals.estimated_accuracy(name),
        "kappa": confusion.kappa(),
        "balanced_accuracy": confusion.balanced_accuracy(),
        **probabilities.scores(run.decision_class),
        "beats_majority": _beats(confusion, run.totals.confusions[BASELINES[0]]),
        "drifts": _error_drifts(run, name),
    }


def _input_drifts(run: Backtest) -> list[int]:
    return [drift["at"] for drift in run.drifts if drift["signal"] == "input"]


def _error_drifts(run: Backtest, name: str) -> list[int]:
    return [d["at"] for d in run.drifts if (d["signal"], d["model"]) == ("error", name)]


def _acting(run: Backtest, name: str, focus: int, per_day: float | None) -> dict[str, Any]:
    """What the model does for that class, and what other thresholds would."""
    if focus == NONE:
        return {"focus": None, "thresholds": []}
    decisions, given = run.totals.decisions[name], (focus, per_day, bool(run.amounts))
    ranking, rows, counts = dict.fromkeys(RANKING), [], run.totals.probabilities.get(name)
    if counts and focus < len(counts.events) and counts.events[focus]:
        others, own = counts.likeliest_first(focus)
        ranking = ranking_scores(others[::-1], own[::-1])
        pairs = zip(decisions.thresholds, decisions.possible.figures(*given), strict=True)
        rows = [{"threshold": threshold} | figures for threshold, figures in pairs]
    return {"focus": ranking | decisions.taken.figures(*given)[0], "thresholds": rows}


def _changes(run: Backtest, name: str, focus: int, measure: str) -> dict[str, Any]:
    # Of those that start together, the longest comes last.
    known = dict(takewhile(lambda change: change[0] <= run.events, run.reader.source.changes()))
    if not (known and run.history):
        return {"known_changes": [], "false_alarms": None}
    broken = [problem["at"] for problem in run.problems if problem["feature"] is not None]
    alarms = AlarmTimes(_input_drifts(run), sorted(broken), _error_drifts(run, name))
    outcomes = Outcomes(run.history, name, focus)
    judged, false = judge_changes(known, alarms, run.history.events["label_at"], outcomes, measure)
    return {"known_changes": judged, "false_alarms": false}


def _features(run: Backtest) -> list[str]:
    """Those of a table are in its order, without any that its stream has left out."""
    learned = {name: None for stream in run.streams for name in stream.fields.features}
    left_out = {name for stream in run.streams[:1] for name in stream.fields.left_out}
    return [name for name in run.reader.source.features if name not in left_out] or list(learned)


def _beats(model: Confusion, baseline: Confusion) -> bool | None:
    own, usual = model.accuracy(), baseline.accuracy()
    return None if own is None or usual is None else 1 - own < (1 - LEAST_LEAD) * (1 - usual)


def print_summary(summary: Summary) -> None:
    counts = {
        "event": summary["events"],
        "stream": summary["streams"] if summary["streams"] > 1 else 0,
        "feature": len(summary["features"]),
        "class": len(summary["classes"]),
        "rejected": summary["rejected"],
        "hidden label": summary["hidden_labels"],
        "input drift": len(summary["input_drifts"]),
    }
    click.echo(", ".join(counted(count, noun) for noun, count in counts.items() if count))
    for paragraph in *headline(summary), *caveats(summary), *verdicts(summary):
        _print_paragraph("\n", paragraph)
    if not summary["classes"]:
        drifts = [f"{event:,}" for event in summary["input_drifts"]]
        where = "; ".join(drifts[:LISTED_DRIFTS]) + "; …" * (len(drifts) > LISTED_DRIFTS)
        click.echo(
            f"The inputs drifted at event {where}." if drifts else "The inputs did not drift."
        )
    published = next(iter(summary["models"]))
    tables = [*score_tables(summary), changes_table(summary, published)]
    if summary["measure"] != "accuracy" or summary["has_decision"] or summary["amount"]:
        tables.append(thresholds_table(summary, published))
    for table in filter(None, tables):
        _print_paragraph("\n", table.title + ":")
        click.echo()
        print_table(table.headings[:1], table.headings[1:], table.rows)
        if table.footer:
            _print_paragraph("", table.footer)
    for position, note in enumerate(_notes(summary)):
        _print_paragraph("" if position else "\n", note)


def _notes(summary: Summary) -> Iterator[str]:
    if summary["text"]:
        yield f"Words of {', '.join(summary['text'])}"
    if aggregates := summary["aggregates"]:
        yield f"Histories in use: {', '.join(aggregates)}"
    if late := _listed_counts(summary["late_labels"]):
        yield f"Late labels: {late}"
    yield from notes_on_labels(summary)
    if thinned := summary["thinned_events"]:
        yield f"For lack of room, only a sample waited: {thinned:,} events were left out."
    if late and (month := summary["month_of_waiting"]):
        budgets = " and ".join(f"budgets.{name}={size:_}" for name, size in month.items())
        yield f"If labels took 30 days, this traffic would need {budgets}"
    for kind, title in UNREAD.items():
        if by_feature := _listed_counts({f"of {name}": n for name, n in summary[kind].items()}):
            yield f"{title}: {by_feature}"


def _print_paragraph(before: str, text: str) -> None:
    click.echo(before + fill(printable(text), width=100))


def _listed_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
