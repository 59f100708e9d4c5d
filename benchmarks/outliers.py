"""How many planted outliers are flagged on stationary Gaussians, and how many other events."""

import numpy as np

from granulo.models.catalogue import DEFAULT_MODEL
from harness.simulations import flagged_shares

SEEDS = 20


def main() -> None:
    print("| Features | Planted, flagged: mean (worst run) | Others, flagged: mean (worst run) |")
    print("|---|---|---|")
    for columns in (1, 2, 5, 10, 20):
        runs = [
            flagged_shares(DEFAULT_MODEL, columns, seed, seed % 2 == 0) for seed in range(SEEDS)
        ]
        planted, others = np.transpose(runs)
        print(
            f"| {columns} | {planted.mean():.1%} ({planted.min():.1%}) "
            f"| {others.mean():.2%} ({others.max():.2%}) |"
        )


if __name__ == "__main__":
    main()
