"""Times, text and tags in Python's tables and dicts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import granulo
from granulo.api.arrow import as_arrow
from granulo.api.tables import packed_table
from granulo.producers.opening import SourceOptions, open_frame
from granulo.producers.source import TableReading
from tests.support.tables import rows_of

RANDOM = np.random.default_rng(1)
WHEN = pd.Series(pd.date_range("2026-01-01", periods=1500, freq="17min"))
JOINED = WHEN - pd.to_timedelta(RANDOM.integers(0, 10**8, len(WHEN)), "s")
NIGHT = (WHEN.dt.hour < 7).to_numpy()
TABLES = {
    "two times": {"joined": JOINED, "when": WHEN},
    "date and time": {"clock": WHEN.dt.time, "day": WHEN.dt.date},
    "as text": {"day": WHEN.dt.strftime("%Y-%m-%d"), "clock": WHEN.dt.strftime("%H:%M")},
    "day first": {"when": WHEN.dt.strftime("%d/%m/%Y %H:%M")},
}


@pytest.mark.parametrize(
    ("name", "as_dicts"), [*((n, False) for n in TABLES), ("two times", 1), ("date and time", 1)]
)
def test_the_hour_is_learned_from_the_right_columns_in_any_order(name, as_dicts):
    frame = pd.DataFrame(TABLES[name]).assign(x=np.arange(len(WHEN)) % 7)
    model = granulo.Classifier()
    model.learn_many(frame.to_dict("records") if as_dicts else frame, NIGHT)
    model.save("model")
    later = frame[-200:].iloc[:, ::-1]
    for own in model, granulo.load("model"):
        assert (own.predict_many(later) == NIGHT[-200:]).mean() > 0.95
        one_by_one = list(map(own.predict_one, later.to_dict("records")))
        assert one_by_one == own.predict_many(later).tolist()


def python_features(frame):
    packed = packed_table(frame, TableReading(), {}, {})
    return [row for part in packed.parts for row in part["features"].tolist()]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_text_tags_and_dicts_are_passed_on(make):
    rows = [
        {"note": f"card {i} is late", "tags": [f"t{i}", "new"], "words": {f"w{i % 2}": 1}}
        for i in range(30)
    ]
    assert python_features(make(rows)) == rows
    table = as_arrow(make([row | {"label": "a"} for row in rows]), ())
    assert [row.event.features for row in rows_of(open_frame(table, SourceOptions()))] == rows


def test_versions_in_a_frame_are_a_feature():
    rows = [{"app": f"4.2.{10 + i % 9}"} for i in range(30)]
    assert python_features(pd.DataFrame(rows)) == rows
