"""Filling in the report's template."""

from collections import Counter
from functools import cache
from itertools import cycle
from typing import Any, cast

import jinja2
import numpy as np

from granulo.backtesting import changes
from granulo.backtesting.findings import changes_in_words, move_in_words
from granulo.backtesting.headline import Summary, caveats, headline, verdicts
from granulo.backtesting.history import History
from granulo.backtesting.label_notes import notes_on_labels
from granulo.backtesting.report.charts import GREY, Chart, Line
from granulo.backtesting.report.classes import MATRIX_CLASSES, class_figures
from granulo.backtesting.report.curves import class_curves
from granulo.backtesting.report.trends import BASELINE_DASHES, ESTIMATE_DASHES, Granules, Trends
from granulo.backtesting.run import Backtest
from granulo.backtesting.tables import (
    BASELINE_TITLES,
    changes_table,
    score_tables,
    thresholds_table,
)
from granulo.cli.terminal import decimal, percent, printable
from granulo.models.arrays import NONE
from granulo.operations.rules import rules_of
from granulo.operations.sentences import as_sentence
from granulo.pipeline.errors import quoted
from granulo.pipeline.outputs.metrics.standing import LEAST_RANKED, standing_of, worst_first
from granulo.pipeline.stream import Stream

# Okabe and Ito's palette, which is told apart with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
CHANCE_DASHES = "2 4"
SHOWN_RULES, SHOWN_CONDITIONS, SHOWN_ROWS, SHOWN_FINDINGS = 6, 6, 30, 3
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


def render(run: Backtest, summary: Summary, granules: Granules) -> str:
    """The run must have kept its history."""
    colours = dict(zip(summary["models"], cycle(COLOURS), strict=False))
    focus = run.totals.classes.get(summary["focus_class"], NONE)
    trends = Trends(cast(History, run.history), summary, focus, colours)
    when, is_fleet = trends.timeline.when, len(run.streams) > 1
    keys = {BASELINE_TITLES[name]: (GREY, own) for name, own in BASELINE_DASHES.items()}
    return (
        _templates()
        .get_template("report.html")
        .render(
            source=run.reader.source,
            summary=summary,
            headline=headline(summary),
            caveats=[*caveats(summary), *verdicts(summary), *notes_on_labels(summary)],
            findings=list(changes_in_words(run, when)),
            tables=score_tables(summary),
            keys=keys | {name: (colour, "") for name, colour in colours.items()},
            timeline=trends.timeline,
            rare_charts=[] if summary["measure"] == "accuracy" else trends.of_rare_class(),
            accuracy_chart=trends.accuracy(),
            granule_chart=trends.granules(granules)
            if summary["classes"] and not is_fleet
            else None,
            estimate_dashes=ESTIMATE_DASHES,
            models=[
                summary["models"][name]
                | {"name": name, "colour": colour, "changes": changes_table(summary, name, when)}
                | {"threshold_table": thresholds_table(summary, name, when)}
                | {"classes": class_figures(run.totals.confusions[name].answered())}
                | {"rules": [] if is_fleet else _rules(run, name)}
                | {"charts": _probability_charts(run, name, colour, focus)}
                for name, colour in colours.items()
            ],
            alerts=run.drifts,
            fleet=_fleet(run) if is_fleet else None,
            method=changes,
            matrix_classes=MATRIX_CLASSES,
            shown_rows=SHOWN_ROWS,
            shown_findings=SHOWN_FINDINGS,
        )
    )


def _fleet(run: Backtest) -> dict[str, Any]:
    streams = sorted(run.streams, key=lambda stream: stream.name)
    return {
        "standings": worst_first((standing_of(stream), stream) for stream in streams),
        "recent": _recent,
        "alarms": Counter(alert["stream"] for alert in (*run.drifts, *run.problems)),
        "least_ranked": LEAST_RANKED,
        "shown": SHOWN_STREAMS,
    }


def _recent(stream: Stream) -> dict[str, float | None]:
    """The average precision, and the labels of the rarest class, on which the AUC rests too."""
    counts = stream.models.published.record.recent
    rarest = min(counts.events[counts.events > 0]) if np.count_nonzero(counts.events) > 1 else None
    return counts.scores(stream.decision_class) | {"rarest": rarest}


def _rules(run: Backtest, name: str) -> list[str]:
    models = (model for model in run.stream.models if model.name == name)
    rules = [rule for model in models for rule in rules_of(run.stream, model)]
    return [as_sentence(rule, SHOWN_CONDITIONS) for rule in rules[:SHOWN_RULES]]


def _probability_charts(
    run: Backtest, model: str, colour: str, focus: int
) -> list[tuple[Chart, str]]:
    """Each comes with its note."""
    counts = run.totals.probabilities.get(model)
    if not (curves := counts and class_curves(counts, focus)):
        return []
    label, share = quoted(list(run.totals.classes)[curves.label]), 100 * curves.share
    most = max(map(max, curves.calibration))
    chance = Line([(0, share), (100, share)], dashes=CHANCE_DASHES)
    ideal = Line([(0, 0), (most, most)], dashes=CHANCE_DASHES)
    ranking = chance, Line(curves.precision_by_recall, colour)
    calibration = ideal, Line(curves.calibration, colour)
    return [
        (
            Chart.square(f"Precision by recall, for class {label}", list(ranking), 100),
            f"The dotted line is chance, which is the class's share of {percent(curves.share)}.",
        ),
        (
            Chart.square("Calibration: actual share by probability", list(calibration), most),
            "On the dotted line, the probabilities are right.",
        ),
    ]
