"""The Python API: a loop beside River's forest, and a backtest of a data frame beside its file."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import click
import pandas as pd
from river.forest import ARFClassifier

import granulo
from benchmarks.tables import print_header, print_row

REPEATS = 3


def loop(model: Any, rows: list[dict[str, Any]], labels: list[Any]) -> None:
    for x, y in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


@click.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def main(path: Path) -> None:
    """PATH is a CSV file of numbers, with the label last."""
    logging.disable(logging.WARNING)
    frame = pd.read_csv(path)
    rows, labels = frame.iloc[:, :-1].to_dict("records"), frame.iloc[:, -1].tolist()
    granulo.backtest(frame[:100])
    works: dict[str, Callable[[], object]] = {
        "`predict_one` and `learn_one`": lambda: loop(granulo.Classifier(), rows, labels),
        "The same with River's adaptive forest": lambda: loop(ARFClassifier(seed=0), rows, labels),
        "`learn_many`": lambda: granulo.Classifier().learn_many(frame.iloc[:, :-1], labels),
        "`backtest` of the data frame": partial(granulo.backtest, frame),
        "`backtest` of its file": partial(granulo.backtest, path),
    }
    rounds = [list(map(seconds, works.values())) for _ in range(REPEATS)]
    print_header("Work", "Events per CPU-second")
    for name, times in zip(works, zip(*rounds, strict=True), strict=True):
        print_row(name, f"{len(rows) / median(times):,.0f}")


if __name__ == "__main__":
    main()
