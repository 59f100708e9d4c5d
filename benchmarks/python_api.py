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
from click.testing import CliRunner
from river import evaluate, metrics, stream
from river.forest import ARFClassifier

import granulo
from benchmarks.tables import print_header, print_row
from granulo.cli.commands.backtest import backtest

REPEATS = 3


def loop(model: Any, rows: list[dict[str, Any]], labels: list[Any]) -> None:
    for x, y in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)


def command(path: Path) -> None:
    if failure := CliRunner().invoke(backtest, [str(path), "--json"]).exception:
        raise failure


def river_from_file(path: Path, frame: pd.DataFrame) -> None:
    *features, label = frame.columns
    rows = stream.iter_csv(path, label, dict.fromkeys(features, float))
    evaluate.progressive_val_score(rows, ARFClassifier(seed=0), metrics.Accuracy())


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
        "The command `granulo backtest`, less its start-up": partial(command, path),
        "River's forest, from the file to its accuracy": partial(river_from_file, path, frame),
    }
    rounds = [list(map(seconds, works.values())) for _ in range(REPEATS)]
    print_header("Work", "Events per CPU-second")
    for name, times in zip(works, zip(*rounds, strict=True), strict=True):
        print_row(name, f"{len(rows) / median(times):,.0f}")


if __name__ == "__main__":
    main()
