"""A summary's tables as text, for both the terminal and the report."""

from collections.abc import Callable
from typing import Any, NamedTuple

from granulo.backtesting.headline import Summary, events_in_words, fine_percent, focus_share, rate
from granulo.backtesting.measures import RANKING
from granulo.cli.terminal import decimal, percent
from granulo.models.forecasts import MOST_RANKS
from granulo.pipeline.errors import quoted

BASELINE_TITLES = {"majority": "majority class", "no_change": "repeat last label"}
PROBABILITY_TITLES = {
    "average_precision": "average\nprecision",
    "auc": "AUC",
    "log_loss": "log\nloss",
}
SHOWN_CHANGES = 30


class TextTable(NamedTuple):
    """A row may be shorter than the headings."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    footer: str = ""


def score_tables(summary: Summary) -> list[TextTable]:
    """The one that fits the stream comes first."""
    if not summary["classes"]:
        return [_outliers(summary)]
    tables = [_accuracy(summary)]
    if summary["measure"] != "accuracy":
        tables.insert(0, _rare_class(summary))
    return tables if summary["chance"]["log_loss"] is None else [*tables, _probabilities(summary)]


def thresholds_table(
    summary: Summary, model: str, when: Callable[[int], str] = "{:,}".format
) -> TextTable | None:
    if not (rows := summary["models"][model]["thresholds"]):
        return None
    cells = [_acting(summary, row) | _lately(summary, row["lately"]) for row in rows]
    footer = (
        f"Lately is the later half of the run, from event {when(rows[0]['lately']['from_event'])}. "
        "The other columns cover all of it, including the start, when a new model knows little."
    )
    if amount := summary["amount"]:
        footer += f" Amounts are sums of {quoted(amount)} over that class's scored events."
    return TextTable(
        f"Thresholds for class {quoted(summary['focus_class'])}, with {model}",
        ["threshold", *cells[0]],
        [[f"{row['threshold']:g}", *own.values()] for row, own in zip(rows, cells, strict=True)],
        footer,
    )


def changes_table(
    summary: Summary, model: str, when: Callable[[int], str] = "{:,}".format
) -> TextTable | None:
    changes, false = (summary["models"][model][n] for n in ("known_changes", "false_alarms"))
    if not changes:
        return None
    rows = [
        [
            when(change["event"]),
            _detection(change),
            *_loss(summary, change),
            "none" if change["first_label_at"] is None else when(change["first_label_at"]),
        ]
        for change in changes[:SHOWN_CHANGES]
    ]
    detected = sum(change["detected_at"] is not None for change in changes)
    further = sum(change["further_alarms"] for change in changes)
    measure, width = changes[0]["measure"].replace("_", " "), None if summary["classes"] else 2
    return TextTable(
        f"Known changes, with {model}",
        ["at event", "detected", measure, "recovered after", "first label at"][:width],
        [row[:width] for row in rows],
        f"Detected: {detected:,} of {len(changes):,}. False alarms: {len(false):,}."
        + f" Further alarms while a change lasted: {further:,}." * (further > 0)
        + f" The first {SHOWN_CHANGES} changes are listed." * (len(changes) > SHOWN_CHANGES),
    )


def _detection(change: dict[str, Any]) -> str:
    if change["detected_at"] is None:
        return "no"
    since = "change" if change["signal"] == "input" else "first label"
    return f"{change['detection_delay']:,} after the {since}"


def _loss(summary: Summary, change: dict[str, Any]) -> list[str]:
    shown = percent if change["measure"] == "accuracy" else decimal
    if change["before"] is None:
        return ["too few labels", "-"]
    if change["worst"] is None and change["recovered_at"] is None:
        return [f"{shown(change['before'])}, and still rising", "can't be judged"]
    if change["worst"] is None:
        return [f"{shown(change['before'])}, and not clearly lower after", "-"]
    end = change["recovered_at"]
    recovery = "not recovered" if end is None else events_in_words(summary, end - change["event"])
    return [f"fell from {shown(change['before'])} to {shown(change['worst'])}", recovery]


def _acting(summary: Summary, figures: dict[str, Any]) -> dict[str, str]:
    """By heading."""
    cells = {"flagged": fine_percent(figures["flagged_share"])}
    if summary["events_per_day"]:
        cells["reviews\na day"] = rate(figures["flagged_per_day"])
    cells |= {name: percent(figures[name]) for name in ("precision", "recall")}
    if summary["amount"]:
        cells |= {f"amount\n{n}": f"{figures[f'amount_{n}']:,.0f}" for n in ("caught", "missed")}
    return cells


def _lately(summary: Summary, figures: dict[str, Any]) -> dict[str, str]:
    daily = figures["flagged_per_day"]
    volume = rate(daily) if summary["events_per_day"] else fine_percent(figures["flagged_share"])
    return {
        "reviews\nlately" if summary["events_per_day"] else "flagged\nlately": volume,
        **{f"{name}\nlately": percent(figures[name]) for name in ("precision", "recall")},
    }


def _rare_class(summary: Summary) -> TextTable:
    rows = []
    for name, model in summary["models"].items():
        focus, acting = model["focus"], _acting(summary, model["focus"])
        rows.append([name, *(decimal(focus[metric]) for metric in RANKING), *acting.values()])
    rows.append(["guessing", decimal(focus_share(summary)), decimal(0.5)])
    headings = ["model", *(PROBABILITY_TITLES[metric] for metric in RANKING), *acting]
    other = "For another class, set decision.class." * (len(summary["classes"]) > 2)
    return TextTable(f"Finding class {quoted(summary['focus_class'])}", headings, rows, other)


def _accuracy(summary: Summary) -> TextTable:
    counts = "unanswered", "granules", "outliers"
    rows = [
        [
            name,
            *(percent(model[n]) for n in ("accuracy", "estimated_accuracy", "balanced_accuracy")),
            decimal(model["kappa"]),
            *("" if model[count] is None else f"{model[count]:,}" for count in counts),
            f"{len(model['drifts']):,}",
        ]
        for name, model in summary["models"].items()
    ]
    rows += [[BASELINE_TITLES[name], percent(own)] for name, own in summary["baselines"].items()]
    headings = ["model", "accuracy", "estimated", "balanced", "kappa", *counts, "drifts"]
    return TextTable("Accuracy", headings, rows)


def _probabilities(summary: Summary) -> TextTable:
    scored = {name: m for name, m in summary["models"].items() if m["log_loss"] is not None}
    rows = [
        [name, *(decimal(scores[metric]) for metric in PROBABILITY_TITLES)]
        for name, scores in (scored | {"guessing": summary["chance"]}).items()
    ]
    positive = summary["positive_class"]
    subject = "each class against the rest" if positive is None else quoted(positive)
    footer = f"Only each event's {MOST_RANKS} likeliest classes count, which understates the AUC."
    return TextTable(
        f"Probabilities, for {subject}",
        ["model", *PROBABILITY_TITLES.values()],
        rows,
        footer * (len(summary["classes"]) > MOST_RANKS),
    )


def _outliers(summary: Summary) -> TextTable:
    models = {name: m for name, m in summary["models"].items() if m["outliers"] is not None}
    has_estimate = any(model["estimated_accuracy"] for model in models.values())
    rows = [
        [name, f"{m['outliers']:,}", percent(m["outliers"] / summary["events"])]
        + [percent(m["estimated_accuracy"])] * has_estimate
        for name, m in models.items()
    ]
    headings = ["model", "outliers", "share", *["estimated accuracy"] * has_estimate]
    return TextTable("Outliers", headings, rows)
