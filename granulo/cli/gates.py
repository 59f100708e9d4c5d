"""Bounds on a backtest's scores, for `--min` and `--max`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import click

ACTING = "precision", "recall"  # of the focus class, at the decision
HIGHER_IS_BETTER = "accuracy", "balanced_accuracy", "kappa", "auc", "average_precision", *ACTING
OF_CHANGES = "missed_changes", "false_alarms", "detection_delay", "recovery"
COUNTS = "unanswered", *OF_CHANGES
LOWER_IS_BETTER = "log_loss", *COUNTS
RANGES = {"kappa": (-1, 1)} | dict.fromkeys(LOWER_IS_BETTER, (0, math.inf))
NAMES = {
    "auc": "AUC",
    "unanswered": "number of unanswered events",
    "missed_changes": "number of missed changes",
    "false_alarms": "number of false alarms",
    "detection_delay": "longest detection delay",
    "recovery": "longest recovery",
}


class Gate(NamedTuple):
    metric: str
    bound: float


class GateType(click.ParamType):
    name = "METRIC=VALUE"

    def __init__(self, metrics: tuple[str, ...]) -> None:
        self._metrics = metrics

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Gate:
        metric, _, text = (part.strip() for part in value.partition("="))
        if metric not in self._metrics or not text:
            self.fail(
                f"--min takes {', '.join(HIGHER_IS_BETTER)}, and --max takes "
                f"{', '.join(LOWER_IS_BETTER)}, as in --min auc=0.8",
                param,
                ctx,
            )
        bound = click.FLOAT.convert(text, param, ctx)
        least, most = RANGES.get(metric, (0, 1))
        if not least <= bound <= most:
            self.fail(f"{metric} is from {least} to {most}, so it can't be {text}", param, ctx)
        return Gate(metric, bound)


def failures(gates: list[Gate], model: Mapping[str, Any]) -> Iterator[str]:
    scores = {**model, **_of_changes(model)}
    scores |= {metric: model["focus"] and model["focus"][metric] for metric in ACTING}
    for metric, bound in gates:
        score, name = scores[metric], NAMES.get(metric, metric.replace("_", " "))
        shown = "{:,.15g}" if metric in COUNTS else "{:.2%}" if "accuracy" in metric else "{:.4f}"
        if score is None:
            yield f"The {name} could not be measured: it needs {_needs(metric)}."
        elif metric == "recovery" and (doubts := list(_unjudged(model))):
            yield from doubts
        elif score == math.inf:
            ending = "recovered from" if metric == "recovery" else "detected"
            yield f"A known change was never {ending}."
        elif metric in LOWER_IS_BETTER and score > bound:
            yield f"The {name} is {shown.format(score)}, above {shown.format(bound)}."
        elif metric in HIGHER_IS_BETTER and score < bound:
            yield f"The {name} is {shown.format(score)}, below {shown.format(bound)}."


def _of_changes(model: Mapping[str, Any]) -> Mapping[str, float | None]:
    """What never happened took infinitely long."""
    if not (changes := model["known_changes"]):
        return dict.fromkeys(OF_CHANGES)
    delays = [math.inf if c["detected_at"] is None else c["detection_delay"] for c in changes]
    judged = (change for change in changes if change["before"] is not None)
    recoveries = ((change["recovered_at"] or math.inf) - change["event"] for change in judged)
    return {
        "missed_changes": delays.count(math.inf),
        "false_alarms": len(model["false_alarms"]),
        "detection_delay": max(delays),
        "recovery": max(recoveries, default=None),
    }


def _unjudged(model: Mapping[str, Any]) -> Iterator[str]:
    """A change that could not be judged must not pass for harmless."""
    for change in model["known_changes"]:
        at = f"event {change['event']:,}"
        if change["before"] is None:
            yield f"The change at {at} has too few labels before or after it to show a loss."
        elif change["worst"] is change["recovered_at"] is None:
            yield (
                f"The score was still rising at {at}, so the change there may have "
                "done harm that doesn't show. Put it where the score has levelled off."
            )


def _needs(metric: str) -> str:
    if metric in OF_CHANGES:
        labels = ", with labels before and after it" * (metric == "recovery")
        return f"a known change, such as an injected scale or swap{labels}"
    if metric in ACTING:
        return "labels of two classes" + ", and a flagged event" * (metric == "precision")
    if metric.endswith("accuracy"):
        return "labels"
    if metric == "kappa":
        return "labels of two classes"
    return "a model with probabilities, and events of two classes that came after the first label"
