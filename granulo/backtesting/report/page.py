"""Filling in the report's template."""

from collections import Counter
from functools import cache
from itertools import cycle, takewhile
from typing import Any

import jinja2

from granulo.backtesting.findings import changes_in_words, move_in_words
from granulo.backtesting.label_notes import notes_on_labels
from granulo.backtesting.report import changes, charts
from granulo.backtesting.report.charts import Chart, accuracy_curve
from granulo.backtesting.report.classes import MATRIX_CLASSES, class_figures
from granulo.backtesting.report.history import History
from granulo.backtesting.report.thresholds import class_curves
from granulo.backtesting.run import Backtest
from granulo.backtesting.summary import BASELINE_TITLES, Summary, verdicts
from granulo.cli.terminal import decimal, percent, printable
from granulo.operations.rules import rules_of
from granulo.operations.sentences import as_sentence
from granulo.pipeline.outputs.metrics.standing import LEAST_RANKED, standing_of, worst_first

# Okabe and Ito's palette, which is told apart with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BASELINE_DASHES = {"majority": "2 4", "no_change": "7 4"}
SHOWN_RULES, SHOWN_CONDITIONS, SHOWN_ROWS, SHOWN_FINDINGS = 6, 6, 30, 5
SHOWN_STREAMS = 2000


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("granulo.backtesting.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "decimal": decimal,
        "percent": percent,
        "whole": "{:,.0f}".format,
        "printable": printable,
        "in_words": move_in_words,
    }
    return environment


def render(run: Backtest, summary: Summary, history: History) -> str:
    is_fleet = len(run.streams) > 1
    page = _templates().get_template("fleet.html" if is_fleet else "report.html")
    return page.render(
        _fleet(run) if is_fleet else _one_stream(run, summary, history),
        source=run.reader.source,
        summary=summary,
        findings=list(changes_in_words(run)),
        shown_findings=SHOWN_FINDINGS,
        verdicts=[*verdicts(summary), *notes_on_labels(summary)],
    )


def _fleet(run: Backtest) -> dict[str, Any]:
    streams = sorted(run.streams, key=lambda stream: stream.name)
    return {
        "fleet": worst_first((standing_of(stream), stream) for stream in streams),
        "alarms": Counter(alert["stream"] for alert in (*run.drifts, *run.problems)),
        "least_ranked": LEAST_RANKED,
        "shown_streams": SHOWN_STREAMS,
    }


def _one_stream(run: Backtest, summary: Summary, history: History) -> dict[str, Any]:
    stream, events = run.stream, run.events
    known = takewhile(lambda at: at <= events, run.reader.source.changes())
    known_changes = sorted(set(known))
    models = [
        _model(run, history, name, known_changes) | summary["models"][name] | {"colour": colour}
        for name, colour in zip(stream.models.records, cycle(COLOURS), strict=False)
    ]
    baselines = [
        {"name": BASELINE_TITLES[name], "accuracy": accuracy, "dashes": BASELINE_DASHES[name]}
        | {"curve": accuracy_curve(*history.outcomes(name))}
        for name, accuracy in summary["baselines"].items()
    ]
    curves = [one["curve"] for one in models + baselines] + [models[0]["estimate"]]
    lowest = min((y for curve in curves for _, y in curve), default=0)
    most_granules = max(count for model in models for _, count in model["sizes"])

    return {
        "models": models,
        "baselines": baselines,
        "best": max(models, key=lambda model: model["accuracy"] or 0),
        "best_baseline": max(baselines, key=lambda baseline: baseline["accuracy"] or 0),
        "changes": known_changes,
        "alerts": run.drifts,
        "accuracy_chart": Chart.around((0, events), min(lowest, 90), 100, height=300),
        "granule_chart": Chart.around((0, events), 0, most_granules, height=170),
        "layout": charts,
        "method": changes,
        "matrix_classes": MATRIX_CLASSES,
        "shown_rows": SHOWN_ROWS,
    }


def _model(run: Backtest, history: History, name: str, known: list[int]) -> dict[str, Any]:
    rules = [
        r for model in run.stream.models if model.name == name for r in rules_of(run.stream, model)
    ]
    alarms = [d["event"] for d in run.drifts if d["signal"] == "input" or d["model"] == name]
    responses, false_alarms = changes.responses(known, alarms, *history.outcomes(name))
    return {
        "name": name,
        "curve": accuracy_curve(*history.outcomes(name)),
        "estimate": accuracy_curve(*history.confidences(name))
        if run.totals.estimated_accuracy(name)
        else [],
        "sizes": history.granules[name],
        "responses": responses,
        "false_alarms": false_alarms,
        "classes": class_figures(run.totals.confusions[name]),
        "rules": [as_sentence(r, SHOWN_CONDITIONS) for r in rules[:SHOWN_RULES]],
        "acting": _acting(run, name),
    }


def _acting(run: Backtest, model: str) -> dict[str, Any] | None:
    counts = run.totals.probabilities.get(model)
    if not (curves := counts and class_curves(counts, run.decision_class)):
        return None
    return curves._asdict() | {
        "name": list(run.totals.classes)[curves.label],
        "precision_chart": Chart.square(100),
        "calibration_chart": Chart.square(max(map(max, curves.calibration))),
    }
