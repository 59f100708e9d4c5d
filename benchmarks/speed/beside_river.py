"""A loop in Python and a backtest of a file, beside River's forest doing the same."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from river import evaluate, metrics, stream
from river.forest import ARFClassifier

from benchmarks.speed.stopwatch import command, one_by_one, timed
from benchmarks.tables import print_header, print_row

FOREST = partial(ARFClassifier, seed=0)


def _river_from_file(path: Path, names: list[str]) -> None:
    rows = stream.iter_csv(path, names[-1], dict.fromkeys(names[:-1], float))
    evaluate.progressive_val_score(rows, FOREST(), metrics.Accuracy())


def measure(path: Path, repeats: int) -> None:
    """The file is CSV of numbers, with the label last."""
    logging.disable(logging.WARNING)
    frame = pd.read_csv(path)
    table = {str(name): column.tolist() for name, column in frame.items()}
    command(str(path), "--limit=100")  # for its imports
    pairs = {
        "`predict_one` and `learn_one`": (
            partial(one_by_one, table),
            partial(one_by_one, table, FOREST),
        ),
        "From the file to its accuracy, less start-up": (
            partial(command, str(path)),
            partial(timed, partial(_river_from_file, path, list(table))),
        ),
    }
    print_header("Events per CPU-second", "Granulo", "River's forest", "Ratio")
    for name, pair in pairs.items():
        ours, theirs = np.median([[run() for run in pair] for _ in range(repeats)], axis=0)
        print_row(
            name, *(f"{len(frame) / own:,.0f}" for own in (ours, theirs)), f"{theirs / ours:.1f}"
        )
