"""What single values are taken to mean."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.inputs.meanings import (
    as_category,
    as_name,
    is_raw_time,
    may_be_id,
    parse_time,
    read_time,
)
from granulo.pipeline.inputs.time_columns import time_form

MOMENT = datetime(2026, 3, 1, 14, 5, tzinfo=UTC).timestamp()
DAY = 86_400


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-01T14:05:00Z",
        "2026-03-01 14:05:00 UTC",
        "2026-03-01 15:05:00.000 +0100 CET",
        "2026-03-01T15:05+01:00[Europe/Paris]",
        "2026/3/1 14:05",
        "2026.03.01 14:05 GMT",
        "01.03.2026 14:05",
        "1. March 2026, 14:05",
        "March 1st, 2026 at 2:05 p.m.",
        "01-MAR-26 02:05 PM",
        "Sun, 01 Mar 2026 09:05:00 -0500",
        "Sun Mar  1 14:05:00 UTC 2026",
        "Sun Mar 01 2026 19:35:00 GMT+0530 (India Standard Time)",
        "01/Mar/2026:07:05:00 -0700",
        "1772373900000",
    ],
)
def test_a_time_that_can_mean_one_thing_is_read(text):
    assert parse_time(text) == MOMENT


@pytest.mark.parametrize(
    "text", ["01/03/2026", "13/03/26", "2026-03-01 14:05 CST", "2026-02-30", "25:00", "1.2.3", ""]
)
def test_no_time_is_guessed(text):
    assert parse_time(text) is None


def test_one_date_settles_the_order_for_those_after_it():
    form, times = "unknown", []
    for text in "01/02/2026 14:05", "28/02/2026 14:05", "01/03/2026 14:05":
        time, form = read_time(text, form)
        times.append(time)
    assert times == [None, MOMENT - DAY, MOMENT]
    assert time_form(["03/01/2026", "03/13/2026"]) == "month_first"
    assert time_form(["03/01/2026", "03/02/2026"]) is None


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from([*"0123456789-/.:, TZ+²٣", "2026", "Mar", "pm", "UTC"])))
def test_any_text_is_a_time_or_none(pieces):
    time, _ = read_time("".join(pieces), "unknown")
    assert time is None or isinstance(time, float)
    assert is_raw_time("date", "".join(pieces)) in (True, False)


@pytest.mark.parametrize("value", [True, "True", "true", " TRUE "])
def test_a_boolean_is_one_category_under_the_name_that_is_stored(value):
    assert as_category(value) == "true"
    assert as_category(value, {"True", "False"}) == as_name(value, ["True"]) == "True"


def test_a_new_class_keeps_its_spelling():
    assert as_name("True") == "True"


def test_ids_and_raw_times_are_told_alike_as_text_and_as_numbers():
    for value in 7, 7.0, "7", "a7":
        assert may_be_id("shop_id", value)
        assert not may_be_id("paid", value)
    assert not may_be_id("shop_id", 0.5)
    assert not may_be_id("shop_id", "0.5")
    for value in 1772373900, "1772373900", 20260301, "20260301":
        assert is_raw_time("created_at", value)
        assert not is_raw_time("bytes", value)
    assert all(is_raw_time("x", v) for v in ("2026-03-01", "01/02/2026", "1.3.26 14:05"))
    assert not any(is_raw_time("x", v) for v in ("4.2.13", "2024.1.5", "10-12-14", "14:05"))
