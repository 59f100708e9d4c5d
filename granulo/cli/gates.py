"""Bounds on a backtest's scores, for `--min` and `--max`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import click

HIGHER_IS_BETTER = "accuracy", "balanced_accuracy", "kappa", "auc", "average_precision"
LOWER_IS_BETTER = ("log_loss",)
RANGES = {"kappa": (-1, 1), "log_loss": (0, math.inf)}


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


def failures(gates: list[Gate], scores: Mapping[str, Any]) -> Iterator[str]:
    for metric, bound in gates:
        score, name = scores[metric], metric.replace("_", " ").replace("auc", "AUC")
        shown = "{:.2%}".format if metric.endswith("accuracy") else "{:.4f}".format
        if score is None:
            yield f"The {name} could not be measured: it needs {_needs(metric)}."
        elif metric in LOWER_IS_BETTER and score > bound:
            yield f"The {name} is {shown(score)}, above {shown(bound)}."
        elif metric in HIGHER_IS_BETTER and score < bound:
            yield f"The {name} is {shown(score)}, below {shown(bound)}."


def _needs(metric: str) -> str:
    if metric.endswith("accuracy"):
        return "labels"
    if metric == "kappa":
        return "labels of two classes"
    return "a model with probabilities, and events of two classes that came after the first label"
