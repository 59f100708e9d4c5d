"""How well outliers are ranked in real tables, and how many planted ones are flagged."""

from pathlib import Path

import click
import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.tables import files_in, print_header, print_row
from granulo.models.arrays import UNLABELLED, Floats
from harness.simulations import flagged_shares, outlier_scores

SEEDS = 20
UNSCORED, REFIT_EVERY, FITTED_ON = 500, 2000, 10_000  # events


def forest_scores(values: Floats) -> Floats:
    scores = np.zeros(len(values))
    for start in range(UNSCORED, len(values), REFIT_EVERY):
        forest = IsolationForest(random_state=0).fit(values[max(start - FITTED_ON, 0) : start])
        scored = slice(start, start + REFIT_EVERY)
        scores[scored] = -forest.score_samples(values[scored])
    return scores


def rank_tables(files: dict[str, Path]) -> None:
    print_header("Table", "AUC", "the forest's", "Average precision", "the forest's")
    table = []
    for name, path in files.items():
        rows = np.loadtxt(path, delimiter=",", skiprows=1)
        values, truth = rows[:, :-1], rows[UNSCORED:, -1]
        both = outlier_scores(values, np.full(len(values), UNLABELLED)), forest_scores(values)
        measures = roc_auc_score, average_precision_score
        table.append([100 * measure(truth, s[UNSCORED:]) for measure in measures for s in both])
        print_row(name, *(f"{figure:.1f}" for figure in table[-1]))
    print_row("**mean**", *(f"{figure:.1f}" for figure in np.mean(table, axis=0)))


def flag_planted() -> None:
    print_header(
        "Features", *(f"{who}, flagged: mean (worst run)" for who in ("Planted", "Others"))
    )
    for columns in (1, 2, 5, 10, 20):
        runs = [flagged_shares(columns, seed, seed % 2 == 0) for seed in range(SEEDS)]
        planted, others = np.transpose(runs)
        caught = f"{planted.mean():.1%} ({planted.min():.1%})"
        print_row(columns, caught, f"{others.mean():.2%} ({others.max():.2%})")


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(paths: tuple[Path, ...]) -> None:
    """PATHS are CSV files of numbers, whose last column is 1 for an outlier. None: plant some."""
    rank_tables(files_in(paths)) if paths else flag_planted()


if __name__ == "__main__":
    main()
