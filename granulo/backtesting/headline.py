"""A backtest's result in sentences, by the measure that fits its stream."""

from collections.abc import Iterator
from typing import Any

from granulo.cli.terminal import decimal, percent
from granulo.pipeline.errors import quoted

Summary = dict[str, Any]

USEFUL_AUC = 0.6


def fine_percent(share: float | None) -> str:
    """With two digits of a small share, which would otherwise look like none."""
    return f"{100 * share:.2g}%" if share and 1e-6 <= share < 0.01 else percent(share)


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + ("es" if noun[-1] == "s" else "s")
    return f"{count:,} {noun if count == 1 or noun.endswith('ed') else plural}"


def rate(count: float) -> str:
    return f"{count:,.0f}" if count >= 9.95 or not count else f"{count:#.2g}"


def focus_share(summary: Summary) -> float:
    return float(summary["classes"][summary["focus_class"]] / sum(summary["classes"].values()))


def headline(summary: Summary) -> list[str]:
    """In paragraphs. It is about the first model, which is the one that a worker would publish."""
    name, model = next(iter(summary["models"].items()))
    if not summary["classes"]:
        return ["No event had a label, so there is no accuracy. Outliers and drift need none."]
    if not model["scored"]:
        return ["No event had both a prediction and a label, so there is no accuracy."]
    if summary["measure"] != "accuracy":
        return [" ".join(part(summary, name, model["focus"])) for part in (_ranking, _flagging)]
    lead = 100 * (model["accuracy"] - max(own or 0 for own in summary["baselines"].values()))
    return [
        f"{name} was right on {percent(model['accuracy'])} of the scored events, "
        f"{abs(lead):.1f} points {'above' if lead >= 0 else 'below'} the better baseline."
    ]


def _ranking(summary: Summary, name: str, focus: dict[str, Any]) -> Iterator[str]:
    label, share = quoted(summary["focus_class"]), focus_share(summary)
    yield f"Class {label} has {fine_percent(share)} of the labels, so accuracy says little."
    if focus["auc"] is not None:
        yield (
            f"For that class, {name} has an average precision of "
            f"{decimal(focus['average_precision'])} (guessing gets about {decimal(share)}) and an "
            f"AUC of {decimal(focus['auc'])} (guessing gets 0.5)."
        )


def _flagging(summary: Summary, name: str, focus: dict[str, Any]) -> Iterator[str]:
    label, lately = quoted(summary["focus_class"]), focus["lately"]
    rule = "By your decision" if summary["has_decision"] else "With no threshold set"
    if not focus["flagged_share"]:
        yield f"{rule}, {name} flagged no event as {label}."
        return
    yield f"{rule}, {name} flagged {_volume(focus)}."
    if focus["precision"] is not None and focus["recall"] is not None:
        those, amounts = "those with a known outcome" if summary["unknown_share"] else "those", ""
        if summary["amount"]:
            caught, missed = focus["amount_caught"], focus["amount_missed"]
            amounts = f", worth {caught:,.0f} of {caught + missed:,.0f}"
        yield (
            f"Of {those}, {percent(focus['precision'])} were {label} (precision). That caught "
            f"{percent(focus['recall'])} of the class (recall){amounts}."
        )
    if lately["precision"] is not None and lately["recall"] is not None:
        yield (
            f"In the run's later half it flagged {_volume(lately)}, with a precision of "
            f"{percent(lately['precision'])} and a recall of {percent(lately['recall'])}."
        )


def _volume(figures: dict[str, Any]) -> str:
    if daily := figures["flagged_per_day"]:
        return f"{rate(daily)} events a day"
    return f"{fine_percent(figures['flagged_share'])} of the events"


def caveats(summary: Summary) -> Iterator[str]:
    """Which events the scores leave out."""
    count, parts = next(iter(summary["models"].values()))["unanswered"], []
    if count == summary["last_unanswered"]:
        first = "event" if count == 1 else events_in_words(summary, count)
        parts.append(f"the first {first}, which got no prediction as nothing had been learned yet")
    elif count:
        parts.append(f"{counted(count, 'event')} that got no prediction")
    if waiting := summary["late_labels"]["waiting"]:
        parts.append(f"{waiting:,} still waiting for a label")
    if parts and summary["classes"]:
        yield f"Not scored: {'; and '.join(parts)}."


def events_in_words(summary: Summary, events: int) -> str:
    """With the days that they take at the run's mean rate."""
    days = events / summary["events_per_day"] if summary["events_per_day"] else 0
    return counted(events, "event") + f" (about {days:.1f} days)" * (days >= 0.5)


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
