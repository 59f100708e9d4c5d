"""The examples in the public docstrings, and what the calls say of a mistake."""

import doctest
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

import granulo
from granulo.river import GranuloClassifier


@pytest.mark.parametrize("module", ["api.classifier", "api.results", "river", "sklearn"])
def test_the_examples_give_what_they_show(module):
    failed, attempted = doctest.testmod(import_module(f"granulo.{module}"), verbose=False)
    assert (failed, attempted > 0) == (0, True)


def test_a_backtest_can_be_told_how_to_read_a_file():
    Path("t.csv").write_text("400;410\n" + "1,234;7\n5,678;8\n" * 10)
    result = granulo.backtest("t.csv", header=True, decimal="comma")
    assert result.summary["events"] == 20
    assert result.model.predict_one({"400": 5.678}) == "8"


@pytest.mark.parametrize("option", ["date_order", "decimal", "quotes"])
def test_a_backtest_refuses_a_choice_that_it_does_not_have(option):
    with pytest.raises(ValueError, match=f"{option} must be one of '.*, and not 'dmy'"):
        granulo.backtest("uci:iris", **{option: "dmy"})


@pytest.mark.parametrize(
    "call",
    [
        lambda adapter, x: adapter.predict_one(x),
        lambda adapter, x: adapter.model.explain_one(x),
        lambda adapter, x: adapter.model.predict_many([x]),
    ],
)
def test_a_warning_points_at_the_callers_own_line(call):
    adapter = GranuloClassifier()
    rows = pd.DataFrame({"temp": range(500), "load": 1.5})
    adapter.model.learn_many(rows, rows["temp"] % 2)
    with pytest.warns(UserWarning, match="Temp") as caught:
        call(adapter, {"Temp": 3, "load": 1.5})
    assert caught[0].filename == __file__
