"""Importing the package, and backtests from Python."""

import subprocess
import sys

import orjson
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import granulo
from tests.support import tools
from tests.support.processing import payments

ROWS = [event["features"] | {"label": event["label"]} for event in payments(600, merchants=9)]


@pytest.mark.slow
def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, granulo; print(*{'numpy', 'numba', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.slow
def test_a_backtest_of_any_table_is_the_commands():
    pd.DataFrame(ROWS).to_csv("rows.csv", index=False)
    printed = tools.granulo("backtest", "rows.csv", "--json", "--delay-labels", 20).stdout
    for table in ("rows.csv", pd.DataFrame(ROWS), pl.DataFrame(ROWS), pa.Table.from_pylist(ROWS)):
        assert granulo.backtest(table, delay_labels=20).summary == orjson.loads(printed)


def test_its_predictions_are_the_loops_and_its_model_goes_on_from_there():
    result, model, found = (
        granulo.backtest(pl.DataFrame(ROWS), predictions=True),
        granulo.Classifier(),
        [],
    )
    for event in payments(600, merchants=9):
        found.append(model.predict_proba_one(event["features"]))
        model.learn_one(event["features"], event["label"])
    assert found == [prediction["probabilities"] or {} for prediction in result.predictions]
    assert result.model.explain_one({"amount": 500}) == model.explain_one({"amount": 500})


def test_a_notebook_shows_the_report_and_users_text_stays_text():
    frame = pd.DataFrame(ROWS).replace("fraud", '"><script>').sample(frac=1, random_state=0)
    result = granulo.backtest(frame)
    assert result.summary["features"] == ["amount", "merchant", "age"]
    assert (result._repr_html_().count("<"), "<script" in result.report()) == (2, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "nope"}, "'nope'"),
        ({"hide_labels": 5}, "share"),
        ({"delay": 5}, "no such setting"),
    ],
)
def test_a_mistake_is_a_value_error(options, message):
    with pytest.raises(ValueError, match=message):
        granulo.backtest(pd.DataFrame(ROWS), **options)
