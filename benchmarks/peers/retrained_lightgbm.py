"""LightGBM as a team would run it: retrained at intervals, on all the labels that have come."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from granulo.models.arrays import Floats

RETRAIN_EVERY = 2000  # events
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.04,
    "num_leaves": 16,
    "lambda_l2": 10,
    "feature_fraction": 0.5,
    "num_threads": 1,
    "verbose": -1,
}
TREES = 200


def probabilities(path: Path, delay: int, start: int) -> Floats:
    """Of label 1, for each event after the first `start`."""
    (table, labels), chances = _read(path), []
    for now in range(start, len(table), RETRAIN_EVERY):
        known = lightgbm.Dataset(table[: now - delay], labels[: now - delay])
        model = lightgbm.train(PARAMETERS, known, TREES)
        chances.append(model.predict(table[now : now + RETRAIN_EVERY]))
    return np.concatenate(chances)


def trained_once(path: Path, events: int, is_tuned: bool) -> Floats:
    """The same for the events after those that it learns from. Untuned, it has its own defaults."""
    table, labels = _read(path)
    known = lightgbm.Dataset(table[:events], labels[:events])
    basics = {name: PARAMETERS[name] for name in ("objective", "num_threads", "verbose")}
    model = lightgbm.train(PARAMETERS, known, TREES) if is_tuned else lightgbm.train(basics, known)
    return np.array(model.predict(table[events:]))


def most_important(path: Path) -> list[int]:
    """The positions of the features, leaving out the time, by their gain over the whole table."""
    table, labels = _read(path)
    table = table.iloc[:, :-2] if "time" in pd.read_csv(path, nrows=0) else table
    model = lightgbm.train(PARAMETERS, lightgbm.Dataset(table, labels), TREES)
    return list(np.argsort(-model.feature_importance("gain")).tolist())


def _read(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
    labels = table.pop("label")
    if "time" in table:
        times = pd.to_datetime(table.pop("time"))
        table["hour"], table["weekday"] = times.dt.hour, times.dt.day_of_week
    texts = table.select_dtypes(exclude="number").columns
    table = table.astype(dict.fromkeys(texts, "category"))
    table.columns = [f"x{position}" for position in range(table.shape[1])]  # it refuses some names
    return table, labels
