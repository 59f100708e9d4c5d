"""The arrays that format 2 has and format 1 lacks, as they are before anything is learned."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def of_stream(models: int, columns: int, features: int) -> Arrays:
    tests = "age usual recent scored block_errors last_block_errors overdispersion"
    arrays = (
        _zeros("estimates.", "events", "i8", models)
        | _zeros("estimates.", "sums", "f8", models, 20)
        | _zeros("categories/", "slots", "u4", 0, 32)
        | _scalars("categories/totals.", held=0, labels=0, mean_label=0.0)
        | _zeros("preprocessor/shapes.", "values near above", "f8", columns)
        | _scalars("alarms/dominant.", label=-1, lead=0, events=0)
        | _zeros("alarms/inputs.", "columns", "V73", columns)
        | _zeros("alarms/inputs.", "sums", "V24", columns, 2)
        | _zeros("alarms/inputs.", "levels", "V57", columns, 2)
        | _zeros("alarms/inputs.", "ranges", "V40", columns, 2, 2)
        | _zeros("alarms/quality.", "features", "V72", features)
        | _zeros("alarms/quality.", "tests", "V35", features, 3)
        | _zeros("alarms/quality.", "sketch", "u2", features, 256)
        | _zeros("alarms/", "chances", "f4", models, 64)
        | _zeros("alarms/", "reliance", "f8", features)
        | _scalars("alarms/period.", events=0, time=0.0, seemed_over=False)
        | _scalars("alarms/outliers/counts.", events=0, flagged=0.0, far=0.0)
        | _zeros("alarms/outliers/sample.", "median weight most_gap", "f4", features)
        | {"alarms/outliers/sample.points": np.full((features, 256), np.nan, "f4")}
        | _zeros("alarms/outliers/distances.", "reaching", "f4", 513)
        | _zeros("alarms/outliers/distances.", "latest", "u2", 128)
    )
    for detector in ("alarms/errors.", "alarms/misses."):
        arrays |= _zeros(detector, tests, "f8", models)
        arrays |= _zeros(detector, "evidence run_length run_errors", "f8", models, 2)
    return arrays


def of_model() -> Arrays:
    return {
        "recent.binned": np.zeros((0, 2, 256)),
        "recent.events": np.zeros(0),
        "recent.sums": np.zeros(2),
        "confidence.correction": np.zeros(11),
        "confidence.labels": np.full(11, 20.0),
    }


def of_ensemble(labels: NDArray[np.int64], is_category: list[bool]) -> Arrays:
    """From its count of each class's labels, and each feature's type.

    It had only granules. They keep most of the weight until the other members earn it.
    """
    inputs, numbers = len(is_category), is_category.count(False)
    outputs, shares = min(max(len(labels) - 1, 0), 31), labels * min(8192 / max(labels.sum(), 1), 1)
    variance = np.zeros((outputs, inputs, 64)) + np.where(is_category, 0.07, 0.2)[:, None]
    return (
        _zeros("binning.", "varies", "b1", inputs)
        | {"binning.edges": np.full((numbers, 63), np.inf)}
        | _zeros("window.", "values", "f8", 0, numbers)
        | _zeros("window.", "bins", "u1", 0, inputs)
        | _zeros("window.", "scores", "f4", outputs, 0)
        | {"window.label": np.zeros(0, "i2"), "window.weight": np.zeros(0, "f4")}
        | _scalars("window.", limit=256, rows=0, next=0, offered=0)
        | _zeros("additive.", "weight", "f4", outputs, inputs, 64)
        | _zeros("additive.", "usual", "f4", outputs, inputs)
        | {"additive.variance": variance.astype("f4")}
        | {"additive.bias": np.tile([0, 0.3], (outputs, 1))}
        | {"forest.input": np.zeros((0, 16), "u2"), "forest.mask": np.zeros((0, 16), "u8")}
        | _zeros("forest.", "value", "f4", 0, 32, outputs)
        | _scalars("schedule.", labels=0, trees=0, next_tree=16, next_binning=16, binning_since=0)
        | _scalars("schedule.", has_drifted=False, has_stale_scores=False)
        | _scalars("watch.", leads=0, lead=0.0, variance=0.0, evidence=0.0)
        | {"elsewhere": np.zeros(32)}
        | {"shares.labels": shares.astype("f8"), "shares.total": np.array([math.fsum(shares)])}
        | {"shares.logit": np.array([math.log(n + 0.5) if n else -math.inf for n in shares], "f8")}
        | {"mix.weight": np.array([0.05, 0.15, 0.8]), "mix.sharpness": np.ones(1)}
        | _scalars("self_labels.", midway=0.0, near=0.0)
        | {"rest.is_awake": np.ones(3, "b1")}
        | {"rest.until": np.full(3, 2000, "i8"), "rest.length": np.full(3, 3000, "i8")}
        | _zeros("rest.", "loss_with loss_without", "f8", 3)
        | {"ration.counts": np.zeros(256, "f4"), "ration.credit": np.zeros(1)}
        | _scalars("blend.", weight=0.3, variance=0.02)
    )


def _zeros(prefix: str, names: str, dtype: str, *shape: int) -> Arrays:
    return {prefix + name: np.zeros(shape, dtype) for name in names.split()}


def _scalars(prefix: str, **values: float) -> Arrays:
    return {prefix + name: np.array(value) for name, value in values.items()}
