"""The models with no decoding or Kafka: each on the form of input that suits it."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import orjson

from benchmarks.backlog import event_values
from benchmarks.peers.river_models import FOREST, LEARNERS, TREE
from benchmarks.tables import print_header, print_row
from granulo.models.arrays import Batch
from granulo.models.catalogue import DEFAULT_MODEL
from granulo.models.model import Model


def _run_ours(kind: str, batch: Batch) -> None:
    Model(kind, batch.low.shape[1]).process(batch)


def _run_river(name: str, events: list[dict[str, Any]]) -> None:
    model = LEARNERS[name]()
    for event in events:
        model.predict_one(event["features"])
        model.learn_one(event["features"], event["label"])


def _cpu_seconds(run: Callable[[], None]) -> float:
    start = time.process_time()
    run()
    return time.process_time() - start


def measure(files: dict[str, Path], repeats: int) -> None:
    kinds, ratios = (DEFAULT_MODEL, "egnn"), []
    for kind in kinds:
        _run_ours(kind, Batch(np.zeros((1, 1)), np.zeros((1, 1)), np.zeros(1, np.int64), 1))
    print_header("Events per CPU-second", *kinds, FOREST, TREE, f"{DEFAULT_MODEL} ÷ {FOREST}")
    for name, path in files.items():
        events = [orjson.loads(value) for value in event_values(str(path))]
        values = np.array([list(event["features"].values()) for event in events], np.float64)
        classes: dict[str, int] = {}
        labels = np.array([classes.setdefault(event["label"], len(classes)) for event in events])
        runs = [partial(_run_ours, k, Batch(values, values, labels, len(classes))) for k in kinds]
        runs += [partial(_run_river, peer, events) for peer in (FOREST, TREE)]
        rounds = [list(map(_cpu_seconds, runs)) for _ in range(repeats)]
        rates = (len(events) / np.median(rounds, axis=0)).tolist()
        ratios.append(rates[0] / rates[2])
        print_row(name, *(f"{rate:,.0f}" for rate in rates), f"{ratios[-1]:.1f}")
    print_row("**median**", "", "", "", "", f"**{median(ratios):.1f}**")
