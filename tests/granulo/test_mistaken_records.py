"""Records that don't fit the settings or the options of a backtest."""

import json
from pathlib import Path

import pandas as pd
import pytest

import granulo

ROWS = [{"at": 1.8e9 - 3600 * i, "x": i % 7, "label": "ab"[i % 2]} for i in range(60)]


@pytest.fixture(autouse=True)
def file(no_settings_from_outside):
    Path("t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))


@pytest.mark.parametrize(
    "more", [{}, {"delay_labels": 5}, {"labels": {"wait": "5", "default": "a"}}]
)
def test_a_path_for_the_label_that_matches_nothing_is_an_error(more):
    with pytest.raises(ValueError, match=r"no record has a value there\. It may be 'label'"):
        granulo.backtest("t.jsonl", fields={"label": "Label"}, **more)


@pytest.mark.parametrize("more", [{}, {"hide_labels": 1}, {"delay_labels": 500}])
def test_another_path_that_matches_nothing_is_named(more, caplog):
    granulo.backtest("t.jsonl", fields={"label": "label", "ts": "At"}, **more)
    assert "fields.ts is 'At', and no record has a value there. It may be 'at'" in caplog.text


def test_labels_cannot_be_delayed_in_time_where_the_newest_record_is_first():
    with pytest.raises(ValueError, match="the newest event comes first"):
        granulo.backtest("t.jsonl", fields={"label": "label", "ts": "at"}, delay_labels="1d")


def test_the_order_of_a_date_can_be_given():
    frame = pd.DataFrame(ROWS).assign(at="01/02/2026")
    assert granulo.backtest(frame, time="at", date_order="day").summary["events"] == 60


def test_a_time_that_a_stream_cannot_read_is_named(caplog):
    Path("t.jsonl").write_text('{"ts": "01/02/2026", "features": {"x": 1.5}, "label": "a"}\n')
    granulo.backtest("t.jsonl")
    assert "Times such as '01/02/2026' could not be read" in caplog.text
