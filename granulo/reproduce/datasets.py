"""The static data sets on which E-CFMM is tried, and how they are split."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from granulo.cli.progress import Reader
from granulo.models.arrays import Floats, Ints
from granulo.pipeline.errors import PipelineError
from granulo.producers.blocks import Block
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import SourceError

log = logging.getLogger(__name__)

BUNDLED = ("uci:iris", "uci:wine", "uci:breast-cancer")
GENERATED_ROWS = 1000
TEST_SHARE = 0.2
LEAST_ROWS = 20
MOST_ROWS = 100_000  # E-CFMM's longest window
MOST_COLUMNS = 2000


class Split(NamedTuple):
    train: Floats
    test: Floats
    train_labels: Ints
    test_labels: Ints


class Dataset(NamedTuple):
    name: str
    values: Floats  # NaN where missing
    labels: Ints

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def split(self, seed: int) -> Split:
        """Split it by class, and put it in the unit cube by the training part's range."""
        train, test, train_labels, test_labels = train_test_split(
            self.values, self.labels, test_size=TEST_SHARE, stratify=self.labels, random_state=seed
        )
        scaler = make_pipeline(SimpleImputer(keep_empty_features=True), MinMaxScaler(clip=True))
        train, test = scaler.fit_transform(train), scaler.transform(test)
        test[:, np.ptp(train, axis=0) == 0] = 0
        return Split(train, test, train_labels, test_labels)


def gather(folder: Path | None, most_rows: int | None = None) -> list[Dataset]:
    """Read the folder's sets, and the built-in ones that it lacks."""
    given = list(_read_folder(folder)) if folder else []
    if folder and not given:
        raise PipelineError(f"{folder} holds no usable table; --data takes a folder of CSV files")
    built_in = [*map(read, BUNDLED), _circle(), _spiral()]
    sets = given + [ours for ours in built_in if not any(_same(ours, other) for other in given)]
    return [_at_most(dataset, most_rows) for dataset in sets]


def read(reference: str) -> Dataset:
    """Read a table's labelled rows, with a column for each category."""
    # In a fixed shuffle, so that a file that is sorted by class is not warned about.
    source = open_source(reference, SourceOptions(shuffle=0))
    if not source.features:
        raise SourceError(f"{reference}: it is not a table of features and a label")
    rows = Block.joined(list(Reader(source).blocks()))
    events = [e for e in rows[rows.lines.argsort()].documents().tolist() if e.get("label")]
    counts = Counter(event["label"] for event in events)
    events = [event for event in events if counts[event["label"]] > 1]
    if left_out := len(rows) - len(events):
        log.warning("%d rows are left out: unlabelled, or alone in their class.", left_out)

    names, labels = np.unique([event["label"] for event in events], return_inverse=True)
    if not (LEAST_ROWS <= len(events) <= MOST_ROWS and 2 <= len(names) <= TEST_SHARE * len(events)):
        raise SourceError(
            f"{reference}: it has {len(events)} usable rows in {len(names)} classes, and needs "
            f"{LEAST_ROWS} to {MOST_ROWS} rows, two classes or more, and five rows for each class"
        )
    values = DictVectorizer(sort=False).fit_transform(map(_plain_features, events))
    if values.shape[1] > MOST_COLUMNS:
        raise SourceError(f"{reference}: with its categories, it has over {MOST_COLUMNS} columns")
    return Dataset(source.name, values.toarray(), labels)


def _plain_features(event: dict[str, Any]) -> dict[str, Any]:
    """A forced category is a map that has its text, and an unreadable value one that has none."""
    named = event["features"].items()
    return {name: v.get("category") if isinstance(v, dict) else v for name, v in named}


def _read_folder(folder: Path) -> Iterator[Dataset]:
    for path in sorted(folder.absolute().iterdir()):
        if path.is_file() and not path.name.startswith("."):
            try:
                yield read(str(path))
            except SourceError as error:
                log.warning("Skipping %s", error)


def _same(first: Dataset, second: Dataset) -> bool:
    """A set that came twice would count twice in the ranks."""
    return first.name == second.name or (
        first.values.shape == second.values.shape
        and np.allclose(np.sort(first.values, axis=None), np.sort(second.values, axis=None))
    )


def _at_most(dataset: Dataset, rows: int | None) -> Dataset:
    """Keep about that many rows, but enough of each class for it to be split."""
    if rows is None:
        return dataset
    random = np.random.default_rng(0)
    kept: list[int] = []
    for label in range(dataset.classes):
        own = random.permutation(np.flatnonzero(dataset.labels == label))
        kept.extend(own[: max(rows * len(own) // len(dataset.labels), LEAST_ROWS)])
    return dataset._replace(values=dataset.values[kept], labels=dataset.labels[kept])


def _circle() -> Dataset:
    """Sample the unit square, labelled by a radius of 0.4 about its middle."""
    values = np.random.default_rng(0).random((GENERATED_ROWS, 2))
    return Dataset("circle", values, (np.hypot(*(values - 0.5).T) < 0.4).astype(np.int64))


def _spiral() -> Dataset:
    """Sample two arms of two turns each."""
    random, labels = np.random.default_rng(0), np.arange(GENERATED_ROWS) % 2
    turns = random.uniform(0.25, 2.25, GENERATED_ROWS)
    points = turns * np.exp(1j * np.pi * (2 * turns + labels))
    return Dataset(
        "spiral", random.normal(np.column_stack([points.real, points.imag]), 0.04), labels
    )
