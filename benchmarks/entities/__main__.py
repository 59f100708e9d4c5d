"""Each measure of entities' histories, as a command of its own."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
import pandas as pd

from benchmarks.entities import costs, handbook
from benchmarks.entities.runs import DELAYS, first_scored, read, run, scores
from benchmarks.tables import files_in, print_header, print_row
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.warm_up import warm_up
from granulo.producers.source import Disturbances

RANKING = "AUC", "Average precision"
OTHER_DELAY = "1000"  # events, for a table that is none of the six
SPLITS = 1, 2, 4, 16
MAIN_ENTITIES = {
    "bitcoin_otc": "rated",
    "flights_tail": "tailnum",
    "handbook": "customer",
    "retail_returns": "customer",
    "sparkov": "card",
    "turbofan": "engine",
}

existing = click.Path(exists=True, path_type=Path)
paths_argument = click.argument("paths", nargs=-1, required=True, type=existing)
path_argument = click.argument("path", type=existing)

Measure = Callable[[str, pd.DataFrame, str], Sequence[float]]  # of a name, a table and a delay


def _print_by_stream(paths: list[Path], measure: Measure, *headings: str) -> None:
    print_header("Stream", *headings)
    rows = []
    for name, path in files_in(paths).items():
        if "label" in pd.read_csv(path, nrows=0):  # a folder may also hold notes on its streams
            rows.append(measure(name, read(path), DELAYS.get(name, OTHER_DELAY)))
            print_row(name, *map(_cell, rows[-1]))
    if len(rows) > 1:
        print_row("**mean**", *(f"**{_cell(mean)}**" for mean in np.mean(rows, axis=0)))


def _print_figures(figures: dict[str, float]) -> None:
    print_header(*figures)
    print_row(*map(_cell, figures.values()))


def _cell(figure: float) -> str:
    return f"{figure:,.0f}" if isinstance(figure, int) or figure >= 1000 else f"{figure:.1f}"


@click.group()
def main() -> None:
    """PATHS are CSV files, or folders of them, with a `time` and a `label` of two classes.

    A stream's name decides how late its labels come, and its first fifth is not scored.
    """
    logging.disable(logging.WARNING)
    warm_up(ProcessorSettings())


@main.command()
@paths_argument
@click.option("--no-peer", is_flag=True, help="Leave out LightGBM.")
def streams(paths: list[Path], no_peer: bool) -> None:
    """Score the six streams, beside LightGBM with an expert's features."""

    def measure(name: str, table: pd.DataFrame, delay: str) -> list[float]:
        ours = run(table, delay)
        figures = [*scores(table, ours.chances), round(ours.rate, -3)]
        if no_peer:
            return figures
        from benchmarks.peers.expert_lightgbm import EXPERTS, probabilities

        if name not in EXPERTS:
            raise click.UsageError(f"{name} has no expert's features; give --no-peer")
        return figures + scores(table, probabilities(name, table, delay, first_scored(table)))

    theirs = [] if no_peer else [f"LightGBM's {title}" for title in ("AUC", "average precision")]
    _print_by_stream(paths, measure, *RANKING, "Events per CPU-second", *theirs)


@main.command("handbook")
@path_argument
def book_test(path: Path) -> None:
    """Score the Fraud Detection Handbook's test week. PATH has all its payments."""
    _print_figures(handbook.book_test(read(path)))


@main.command()
@path_argument
def chargebacks(path: Path) -> None:
    """Score the same payments when only frauds are reported."""
    _print_figures(handbook.chargebacks(read(path)))


@main.command()
@path_argument
def machines(path: Path) -> None:
    """Score machines' readings with labels a day late, and their outlier scores with none."""
    table = read(path)
    figures = dict(zip(RANKING, scores(table, run(table, "1d").chances), strict=True))
    unlabelled = run(table, Disturbances(hide_labels=1)).outlier_scores
    _print_figures(figures | {"The outlier score's AUC": scores(table, unlabelled)[0]})


@main.command()
@paths_argument
def leaks(paths: list[Path]) -> None:
    """Shuffle the labels. Each AUC should be 50."""

    def measure(_: str, table: pd.DataFrame, delay: str) -> list[float]:
        table = table.assign(label=np.random.default_rng(0).permutation(table.label))
        aucs = [scores(table, run(table, way).chances)[0] for way in (Disturbances(), delay)]
        common, rare = np.bincount(table.label[first_scored(table) :])
        return [*aucs, 100 * np.sqrt((common + rare + 1) / (12 * common * rare))]

    _print_by_stream(paths, measure, "AUC with shuffled labels: prompt", "late", "standard error")


@main.command()
@paths_argument
def split(paths: list[Path]) -> None:
    """Share each stream's main entity out among several models, and score them together."""

    def measure(name: str, table: pd.DataFrame, delay: str) -> list[float]:
        codes, figures = pd.factorize(table[MAIN_ENTITIES[name]])[0], []
        for models in SPLITS:
            chances = np.empty(len(table))
            for rows in table.groupby(codes % models).indices.values():
                chances[rows] = run(table.iloc[rows], delay).chances
            figures += scores(table, chances)
        return figures

    _print_by_stream(paths, measure, *(f"{title}, in {n}" for n in SPLITS for title in RANKING))


@main.command("learn-one")
@paths_argument
def learn_one(paths: list[Path]) -> None:
    """Call `learn_one` when each label comes, beside a backtest."""
    from benchmarks.entities.in_python import late_learn_one

    def measure(_: str, table: pd.DataFrame, delay: str) -> list[float]:
        both = late_learn_one(table, delay), run(table, delay).chances
        return [figure for chances in both for figure in scores(table, chances)]

    _print_by_stream(paths, measure, *RANKING, "The backtest's AUC", "Its average precision")


@main.command("time")
@paths_argument
def time_taken(paths: list[Path]) -> None:
    """Time an event with histories, and with `entities = []`."""

    def measure(_: str, table: pd.DataFrame, delay: str) -> list[float]:
        with_them, without = costs.microseconds(table, delay)
        return [with_them, without, 100 * (with_them / without - 1)]

    _print_by_stream(paths, measure, "µs for an event", "With no histories", "Added, %")


@main.command()
@click.option("--cards", default=1_000_000, show_default=True)
def memory(cards: int) -> None:
    """Measure the memory of many cards' histories."""
    with_them, without, held = costs.megabytes(cards)
    sizes = {"MB": with_them, "With no histories": without, "Added": with_them - without}
    _print_figures({"Cards": cards, "Remembered": held} | sizes)


if __name__ == "__main__":
    main()
