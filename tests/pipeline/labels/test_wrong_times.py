"""Chargebacks go on teaching the right thing, whatever becomes of the events' times."""

import random
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.inputs.records import Record
from tests.support.processing import Driver, as_bytes, positives_late

START, DAY, DAILY, COUNT = 1_767_225_600, 86_400, 100, 12_000
WAIT = 30 * DAILY  # in events


def true_time(number):
    return START + number * DAY / DAILY


def run(time_of, is_live=False, count=COUNT, **settings):
    """The largest tenth of the payments are often fraud, which is reported 15 to 28 days late."""
    chance, events = random.Random(0), []
    for number in range(count):
        size = chance.random()
        label = "fraud" if chance.random() < (0.7 if size > 0.9 else 0.005) else "ok"
        events.append({"id": number, "features": [size], "label": label, "ts": time_of(number)})
    records, now = [], START
    for offset, sent in enumerate(positives_late(events, lambda: chance.randrange(1500, 2800))):
        now = true_time(sent["id"]) if "features" in sent else now
        records.append(Record(offset, b"s", as_bytes(sent), int(1000 * now) * is_live))
    driver = Driver(labels={"wait": "30d", "default": "ok"}, **settings)
    for start in range(0, len(records), 2500):
        driver.apply(records[start : start + 2500]).restart()
    return driver


def flagged(driver):
    """By ten days, from the 70th."""
    flags = [p["prediction"] == "fraud" for p in driver.predictions[7000:]]
    return np.reshape(flags, (-1, 1000)).mean(axis=1)


@cache
def twin():
    return flagged(run(true_time))


def messages(driver):
    return [a["message"] for a in driver.alerts if a.get("problem") in ("clock", "long_wait")]


@pytest.mark.parametrize("length", [60, 300])
@pytest.mark.parametrize("days", [35, 365, 2_000_000, -365, -20_000])
def test_a_run_of_wrong_times_changes_nothing(length, days):
    driver = run(lambda n: true_time(n) + days * DAY * (7000 <= n < 7000 + length))
    assert flagged(driver) == pytest.approx(twin(), abs=0.02)
    assert (messages(driver), driver.outcomes.keys()) == ([], {"joined", "defaulted"})


@pytest.mark.parametrize(
    ("time_of", "is_live"),
    [
        (lambda n: true_time(n) * (n < 4000), False),
        (lambda n: true_time(n) * (n < 4000), True),
        (lambda n: true_time(n) * (not 4000 <= n < 8000), False),
        (lambda n: true_time(min(n, 4000)), True),
        (lambda n: true_time(n) if n < 4000 else 20260301, False),
        (lambda n: true_time(n) + 365 * DAY * (n >= 4000), True),
        (lambda n: 0, False),
        (lambda n: 0, True),
    ],
)
def test_it_goes_on_learning_while_the_times_stand_still_and_says_so(time_of, is_live):
    driver = run(time_of, is_live)
    assert sum("a wait ends after" in message for message in messages(driver)) == 1
    assert driver.score.scored > COUNT - 2 * WAIT
    assert "corrected" not in driver.outcomes  # so no wait ended before its label had come
    assert flagged(driver) == pytest.approx(twin(), abs=0.03)


def test_a_replay_that_comes_back_from_a_future_that_was_believed_says_so():
    (message,) = messages(run(lambda n: true_time(n) + 365 * DAY * (7000 <= n < 7600)))
    assert "have gone back by 36" in message


def test_a_replay_whose_times_stop_goes_on_learning_after_two_waits():
    driver = run(lambda n: true_time(min(n, 4000)))
    assert ["not moved on" in message for message in messages(driver)] == [True]
    assert driver.score.scored == pytest.approx(COUNT - WAIT, abs=DAILY)


@pytest.mark.parametrize(
    "time_of",
    [
        lambda n: true_time(min(n, 5000) + max(n - 10_000, 0)),  # a bulk upload
        lambda n: true_time(min(n, 5000) + max(n - 10_000, 0)) // DAY * DAY,  # a sale day
        lambda n: true_time(n - 2500 * (n >= 6000)),  # a backfill of 25 days
    ],
)
def test_more_events_in_the_same_time_end_no_wait_early(time_of):
    driver = run(time_of)
    waiting = sum(time_of(n) + 30 * DAY > time_of(COUNT - 1) for n in range(COUNT))
    assert (messages(driver), driver.waiting >= waiting) == ([], True)
    assert "corrected" not in driver.outcomes


def test_a_busy_day_is_no_standstill_where_each_date_is_a_leap():
    days = [day for day in range(20) for _ in range(3500 if day == 12 else 500)]
    events = ({"id": n, "features": [1], "ts": START + DAY * day} for n, day in enumerate(days))
    assert messages(Driver(labels={"wait": "5d", "default": "ok"}).send(*events)) == []


def test_dates_as_numbers_are_read_as_dates_and_it_says_so():
    driver = run(lambda n: int(f"{datetime.fromtimestamp(true_time(n), UTC):%Y%m%d}"))
    (message,) = messages(driver)
    assert "20260101 are read as dates" in message
    assert driver.score.scored == pytest.approx(COUNT - WAIT, abs=2 * DAILY)
    assert flagged(driver) == pytest.approx(twin(), abs=0.02)


def test_seconds_from_the_start_stay_seconds_where_they_look_like_dates():
    driver = run(lambda n: 19_000_000 + n * DAY // DAILY if n != 1460 else 20260301)
    assert messages(driver) == []
    assert driver.score.scored == pytest.approx(COUNT - WAIT, abs=DAILY)


@pytest.mark.parametrize("is_live", [False, True])
def test_dates_alone_and_a_long_break_are_no_problem(is_live):
    dates = run(lambda n: true_time(n) // DAY * DAY, is_live)
    interrupted = run(lambda n: true_time(n) + 90 * DAY * (n >= 6000))
    for driver in (dates, interrupted):
        assert messages(driver) == []
        assert driver.score.scored == pytest.approx(COUNT - WAIT, abs=2 * DAILY)


@pytest.mark.parametrize(
    ("is_live", "settings"), [(True, {}), (False, {"budgets": {"waiting_events": 5000}})]
)
def test_times_in_another_unit_are_reported(is_live, settings):
    (message,) = messages(run(lambda n: true_time(n) // DAY, is_live, **settings))
    assert message.startswith("No wait has ended in the last")


TIMES = st.sampled_from(
    [0, 20260301, 1e5, START, 4e9, -1.7e308, 1.7e308, 2**63, None, "9999-12-31"]
)


@settings(max_examples=25)
@given(
    runs=st.lists(
        st.tuples(TIMES, st.sampled_from([-1, 0, 1000 * START, 2**63 - 1]), st.integers(1, 1200)),
        max_size=6,
    ),
    wait=st.sampled_from(["0.001s", "1h", "99999d"]),
)
def test_no_times_stop_it_and_a_restart_changes_nothing(runs, wait):
    drivers = [Driver(model=["fmm"], labels={"wait": wait, "default": "a"}) for _ in range(2)]
    for ts, timestamp, count in runs:
        for driver in (drivers[0], drivers[1].restart()):
            first = driver.processor.offset
            driver.apply(
                Record(n, b"s", as_bytes({"id": n % 50, "features": [n % 7], "ts": ts}), timestamp)
                for n in range(first, first + count)
            )
    assert len(drivers[0].predictions) + len(drivers[0].dead_letters) == sum(run[2] for run in runs)
    assert drivers[0].predictions == drivers[1].predictions
    assert drivers[0].alerts == drivers[1].alerts
