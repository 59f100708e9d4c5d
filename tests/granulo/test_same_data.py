"""The same data gives the same predictions, whichever way it comes in."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import granulo

RANDOM, ROWS = np.random.default_rng(0), 400
FRAME = pd.DataFrame(
    {
        "ts": pd.date_range("2026-01-01", periods=ROWS, freq="97min"),
        "amount": np.where(RANDOM.random(ROWS) < 0.1, np.nan, RANDOM.normal(size=ROWS).round(2)),
        "items": RANDOM.integers(9, size=ROWS),
        "shop": RANDOM.choice(["north", "south", "7"], ROWS),
        "zip": RANDOM.choice([1001, 2002, 3003], ROWS),
    }
).assign(label=lambda f: np.where((f["zip"] == 2002) ^ (f["amount"] > 1), "bad", "ok"))


def chances(data, **options):
    made = granulo.backtest(data, predictions=True, **options).predictions
    return [prediction["probabilities"] for prediction in made]


def test_every_format_gives_the_same_predictions():
    FRAME.to_csv("data.csv", index=False, na_rep=r"\N")
    FRAME.astype({"amount": "float32"}).to_parquet("data.parquet")
    FRAME.to_json("data.jsonl", orient="records", lines=True, date_format="iso")
    expected = chances(FRAME)
    assert chances("data.csv") == chances("data.parquet") == expected
    assert chances("data.jsonl", fields={"label": "label"}) == expected


def test_a_table_follows_the_types_of_the_model_that_it_starts_from():
    FRAME.to_csv("data.csv", index=False)
    granulo.backtest("data.csv", category="zip").model.save("m.granulo")
    start = {"warm_start": {"data": "m.granulo"}}
    assert chances("data.csv", **start) == chances("data.csv", category="zip", **start)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "unused"), [("synthetic:sea", "pyarrow"), ("data.csv", "pandas")]
)
def test_a_backtest_imports_only_what_its_source_needs(source, unused):
    FRAME.to_csv("data.csv", index=False)
    command = "-X", "importtime", "-m", "granulo", "backtest", source, "--report", "r.html"
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert Path("r.html").exists()
    assert imported & {"numba", "kafka", "aiokafka", "matplotlib", unused} == {"numba"}
