"""FMM, EFMM and KNEFMM against hyperbox-brain: do they predict alike, and how fast do they train?

FOLDER holds iris.csv, wine.csv, ionosphere.csv and segment.csv. hyperbox-brain is under the GPL,
so it is no dependency of Granulo: `pip install hyperbox-brain==0.1.6` for this benchmark alone.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

import sys
import time
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from hbbrain.numerical_data.incremental_learner.efmnn import EFMNNClassifier
from hbbrain.numerical_data.incremental_learner.fmnn import FMNNClassifier
from hbbrain.numerical_data.incremental_learner.knefmnn import KNEFMNNClassifier

from granulo.reproduce.datasets import Dataset, Split, read
from granulo.reproduce.published import Published

REFERENCES = {
    "fmm": FMNNClassifier,
    "efmm": EFMNNClassifier,
    "knefmm": partial(KNEFMNNClassifier, k_neighbors=2),
}
AGREEMENT_SETS = ("iris", "wine", "ionosphere")
BOX_SIZES = (0.1, 0.3, 0.55, 1.0)
SPLITS = 5
TIMED_BOX_SIZE = 0.1
TIMINGS = 3


def _pair(kind: str, box_size: float) -> tuple[Any, Any]:
    return Published(kind, box_size=box_size), REFERENCES[kind](theta=box_size)


def _seconds_to_train(classifier: Any, split: Split) -> float:
    values, labels = split.train.copy(), split.train_labels.copy()
    started = time.process_time()
    classifier.fit(values, labels)
    return time.process_time() - started


def _agreement(kind: str, dataset: Dataset) -> str:
    same = []
    for box_size, seed in product(BOX_SIZES, range(SPLITS)):
        split = dataset.split(seed)
        ours, theirs = (
            classifier.fit(split.train.copy(), split.train_labels.copy()).predict(split.test)
            for classifier in _pair(kind, box_size)
        )
        same.extend(ours == theirs)
    return f"{np.mean(same):.2%} of {len(same)}"


def print_agreement(folder: Path) -> None:
    datasets = [read(str(folder / f"{name}.csv")) for name in AGREEMENT_SETS]
    print(f"| Same test prediction | {' | '.join(AGREEMENT_SETS)} |\n|---|---|---|---|")
    for kind in REFERENCES:
        print(f"| {kind} | {' | '.join(_agreement(kind, dataset) for dataset in datasets)} |")


def print_speed(folder: Path) -> None:
    split = read(str(folder / "segment.csv")).split(0)
    Published("fmm").fit(split.train, split.train_labels)  # loads the kernels
    print("| Training on segment | Granulo | hyperbox-brain | Ratio |\n|---|---|---|---|")
    for kind in REFERENCES:
        timings = [
            [_seconds_to_train(classifier, split) for classifier in _pair(kind, TIMED_BOX_SIZE)]
            for _ in range(TIMINGS)
        ]
        ours, theirs = map(median, zip(*timings, strict=True))
        print(f"| {kind} | {1000 * ours:.1f} ms | {1000 * theirs:.0f} ms | {theirs / ours:.0f} |")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(f"usage: python -m benchmarks.hyperbox FOLDER\n\n{__doc__}")
    print_agreement(Path(sys.argv[1]))
    print()
    print_speed(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
