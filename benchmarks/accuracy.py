"""Prequential accuracy of our models, River's and the baselines, on the same rows."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson

from benchmarks.events import Event
from benchmarks.peers.river_models import LEARNERS
from benchmarks.tables import files_in, print_header, print_row
from granulo.backtesting.run import Backtest
from granulo.models.catalogue import KINDS
from granulo.pipeline.settings import BASELINES, ProcessorSettings
from granulo.producers.disturbances.apply import disturb
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import Disturbances, Source

CALIBRATION_BINS = 15
CALIBRATION = "first model's ECE"


def _events(source: Source) -> Iterator[tuple[str | None, Event]]:
    """Give each with its hidden label."""
    for block in (block[block.is_packed] for block in source.blocks):
        yield from zip(block.hidden_label.tolist(), map(orjson.loads, block.values()), strict=True)


def _river_accuracy(name: str, source: Source) -> float:
    """As Granulo is scored: a late label meets the prediction made when its event came."""
    events, right = list(_events(source)), []
    texts = {k for _, e in events for k, v in e.get("features", {}).items() if isinstance(v, str)}
    model = LEARNERS[name](nominal_attributes=sorted(texts) or None)
    waiting: dict[str, tuple[dict[str, Any], str]] = {}
    for hidden_label, event in events:
        if "features" in event:
            features = {key: value for key, value in event["features"].items() if value is not None}
            guess = model.predict_one(features)
        else:
            features, guess = waiting.pop(event["id"])
        if "label" in event:
            right.append(guess == event["label"])
            model.learn_one(features, event["label"])
        elif hidden_label:
            right.append(guess == hidden_label)
        else:
            waiting[event["id"]] = features, guess
    return float(np.mean(right))


def _own_figures(models: list[str], source: Source, truths: list[str]) -> dict[str, float]:
    run = Backtest(source, ProcessorSettings(model=models), stream=None)
    answers = [
        orjson.loads(r.value or b"") for step in run.steps() for r in step.outputs.predictions
    ]
    # The peers' missing predictions count as wrong, so ours must too.
    accuracies = {name: own.correct() / own.total() for name, own in run.totals.confusions.items()}
    return accuracies | {CALIBRATION: _calibration_error(answers, truths)}


def _calibration_error(answers: list[dict[str, Any]], truths: list[str]) -> float:
    confidence = np.array([answer["confidence"] or 0 for answer in answers])
    right = np.array([a["prediction"] == truth for a, truth in zip(answers, truths, strict=True)])
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def _figures(
    path: Path, shuffle: int | None, wanted: Disturbances, models: list[str], peers: list[str]
) -> dict[str, float]:
    def source(disturbances: Disturbances) -> Source:
        return disturb(open_source(str(path), SourceOptions(shuffle=shuffle)), disturbances)

    truths = [event["label"] for _, event in _events(source(Disturbances()))]
    own = _own_figures(models, source(wanted), truths)
    return own | {name: _river_accuracy(name, source(wanted)) for name in peers}


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=list(KINDS))
@click.option(
    "--peer", "peers", multiple=True, default=list(LEARNERS), type=click.Choice(list(LEARNERS))
)
@click.option("--delay-labels", type=int)
@click.option("--hide-labels", type=float, default=0)
@click.option("--shuffles", default=0, help="Average this many random orders, for static sets.")
def main(
    paths: list[Path], models: list[str], peers: list[str], shuffles: int, **wanted: Any
) -> None:
    """PATHS are labelled tables, or folders of them. Figures are per cent."""
    logging.disable(logging.WARNING)
    columns, table = [*models, *peers, *BASELINES, CALIBRATION], []
    print_header("stream", *columns)
    for name, path in files_in(paths).items():
        seeds = range(1, shuffles + 1) if shuffles else [None]
        runs = [_figures(path, seed, Disturbances(**wanted), list(models), peers) for seed in seeds]
        table.append([100 * np.mean([run[column] for run in runs]) for column in columns])
        print_row(name, *(f"{figure:.1f}" for figure in table[-1]))
    print_row("**mean**", *(f"**{figure:.1f}**" for figure in np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
