"""The default model beside retrained LightGBM, on tables with a rare class and late labels."""

import logging
import random
import time
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import orjson
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from benchmarks.events import as_batches, disturbed, events_of
from benchmarks.peers import retrained_lightgbm
from benchmarks.speed import late_labels
from benchmarks.speed.contest import Plan, seconds_option
from benchmarks.tables import files_in, print_header, print_row
from granulo.models.arrays import Flags, Floats
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.warm_up import warm_up
from granulo.producers.source import Disturbances
from harness.versions import Version, beside_option

DELAY, UNSCORED = 1000, 3000  # events
RARE = "1"
CALIBRATION_BINS = 10
REPEATS = 3  # for the rate


class Run(NamedTuple):
    is_rare: Flags  # these two for the scored events
    chances: Floats
    rate: float  # events per CPU-second, from JSON to JSON


def run(events: list[dict[str, Any]], late_by: int, shuffles_labels: bool = False) -> Run:
    labels = [event["label"] for event in events]
    if shuffles_labels:
        random.Random(0).shuffle(labels)
        events = [event | {"label": label} for event, label in zip(events, labels, strict=True)]
    batches = as_batches(disturbed(events, Disturbances(delay_labels=late_by or None)))

    processor, start = Processor(ProcessorSettings()), time.process_time()
    published = [processor.process(batch).predictions for batch in batches]
    rate = len(events) / (time.process_time() - start)
    values = [record.value or b"" for records in published for record in records][UNSCORED:]
    chances = [orjson.loads(value)["probabilities"].get(RARE, 0) for value in values]
    return Run(np.array(labels[UNSCORED:]) == RARE, np.array(chances), rate)


def scores(is_rare: Flags, chances: Floats) -> list[float]:
    """AUC, average precision, log loss and expected calibration error."""
    gaps = np.bincount((chances * CALIBRATION_BINS).astype(int), chances - is_rare)
    return [
        100 * roc_auc_score(is_rare, chances),
        100 * average_precision_score(is_rare, chances),
        log_loss(is_rare, chances),
        100 * np.abs(gaps).sum() / len(chances),
    ]


def compare(files: dict[str, Path]) -> None:
    titles = "AUC", "Average precision", "Log loss", "ECE"
    print_header(
        "Stream",
        *(cell for title in titles for cell in (title, "LightGBM")),
        "Rate",
        "÷ LightGBM's",
    )
    table, rates, seconds = [], [], []
    for name, path in files.items():
        runs = [run(events_of(path), DELAY) for _ in range(REPEATS)]
        (is_rare, chances, _), rate = runs[0], float(np.median([one.rate for one in runs]))
        start = time.process_time()
        theirs = retrained_lightgbm.probabilities(path, DELAY, UNSCORED)
        seconds.append(((UNSCORED + len(theirs)) / rate, time.process_time() - start))
        table.append(np.column_stack([scores(is_rare, chances), scores(is_rare, theirs)]).ravel())
        rates.append(rate)
        print_row(
            name,
            *_cells(table[-1]),
            f"{round(rate, -3):,.0f}",
            f"{seconds[-1][1] / seconds[-1][0]:.1f}",
        )
    ours, theirs = np.array(seconds).T
    speeds = (
        f"{round(np.median(rates), -3):,.0f} (median)",
        f"{theirs.sum() / ours.sum():.1f} (in all)",
    )
    last = "mean", *_cells(np.mean(table, axis=0)), *speeds
    print_row(*(f"**{cell}**" for cell in last))


def _cells(figures: Floats) -> list[str]:
    return [f"{figure:.{places}f}" for figure, places in zip(figures, "11113311", strict=True)]


def look_for_leaks(files: dict[str, Path]) -> None:
    print_header("Stream", "AUC with shuffled labels: prompt", "late", "standard error")
    for name, path in files.items():
        runs = [run(events_of(path), late_by, shuffles_labels=True) for late_by in (0, DELAY)]
        rare, events = runs[0].is_rare.sum(), len(runs[0].is_rare)
        error = 100 * np.sqrt((events + 1) / (12 * rare * (events - rare)))
        print_row(name, *(f"{scores(*one[:2])[0]:.1f}" for one in runs), f"{error:.1f}")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--leaks", is_flag=True, help="Shuffle the labels instead. Each AUC should be 50.")
@click.option("--kafka", is_flag=True, help="Time a worker instead, beside Quix Streams.")
@beside_option
@seconds_option
def main(
    paths: list[Path], leaks: bool, kafka: bool, versions: list[Version], seconds: int
) -> None:
    """PATHS are CSV files, or folders of them, with a `label` of 0 or 1, and perhaps a `time`."""
    logging.disable(logging.WARNING)
    warm_up(ProcessorSettings())
    if kafka:
        late_labels.measure(files_in(paths), Plan(versions, 1, seconds))
    elif versions[1:]:
        raise click.UsageError("--beside needs --kafka. In process, use benchmarks.speed.ways_in.")
    else:
        (look_for_leaks if leaks else compare)(files_in(paths))


if __name__ == "__main__":
    main()
