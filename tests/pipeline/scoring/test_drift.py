import math
import random

import numpy as np
import pytest

from granulo.models.catalogue import DEFAULT_MODEL
from harness.simulations import error_alarms
from tests.grafana.rare_streams import rare_events
from tests.support.processing import Driver, labelled_late, payments, two_classes

CHANGE_AT = 2_000
SWAPPED = {"a": "b", "b": "a"}


def drifts(driver):
    return [alert for alert in driver.alerts if alert["type"] == "drift"]


def errors(seed, *rates):
    rates = np.repeat(rates, CHANGE_AT)
    return np.random.default_rng(seed).random(len(rates)) < rates


def test_a_rise_in_errors_is_reported_once_and_a_fall_never():
    alarms = [error_alarms(errors(seed, 0.1, 0.3, 0.02)) for seed in range(30)]
    assert sum(len(run) == 1 and 0 <= run[0] - CHANGE_AT < 300 for run in alarms) >= 28
    assert not any(at >= 2 * CHANGE_AT for run in alarms for at in run)


def test_a_swap_is_reported_for_each_model_with_the_feature_that_moved():
    events = two_classes(4000)
    events[2000:] = [event | {"label": SWAPPED[event["label"]]} for event in events[2000:]]
    driver = Driver(model=[DEFAULT_MODEL, "fmm"]).send(*events)
    assert sorted(drift["model"] for drift in drifts(driver)) == sorted([DEFAULT_MODEL, "fmm"])
    for drift in drifts(driver):
        assert (drift["signal"], drift["event"]) == ("error", drift["offset"] + 1)
        assert 2000 < drift["event"] < 2100
        assert drift["error_before"] < 0.05 < 0.3 < drift["error_after"]
        moved = drift["features"][0]
        assert moved["feature"] == "x"
        assert (moved["after"] > moved["before"]) == (moved["class"] == "a")
    assert driver.recent().accuracy() > 0.95


@pytest.mark.parametrize(
    ("change", "statistic"), [(lambda y: y + 2, "mean"), (lambda y: y * 4, "spread")]
)
def test_without_labels_a_changed_feature_is_reported_once(change, statistic):
    rows = [event["features"] for event in two_classes(4000)]
    rows[2000:] = [row | {"y": change(row["y"])} for row in rows[2000:]]
    (drift,) = drifts(Driver().send(*({"features": row} for row in rows)))
    assert (drift["signal"], drift["error_before"]) == ("input", None)
    assert 2000 < drift["event"] <= 2300
    assert (drift["features"][0]["feature"], drift["features"][0]["statistic"]) == ("y", statistic)


def test_constants_cycles_and_wild_values_are_no_drift():
    chance = random.Random(0)
    rows = [
        {"c": 7, "hour": number // 10 % 24, "x": 1e9 if number % 300 == 0 else chance.random()}
        for number in range(6000)
    ]
    assert drifts(Driver().send(*({"features": row} for row in rows))) == []


def test_bursts_of_errors_are_seldom_taken_for_drift():
    random = np.random.default_rng(0)
    rates = np.repeat(random.beta(1, 5, 600), 50)
    assert len(error_alarms(random.random(len(rates)) < rates)) <= 10


@pytest.mark.parametrize("delay", [0, 300])
def test_a_rare_classs_ranking_collapses_while_accuracy_stays(delay):
    chance, events = random.Random(0), []
    for number in range(16_000):
        is_rare = chance.random() < 0.01
        x = chance.gauss(2.0 * (is_rare and number < 10_000), 1)
        events.append({"id": number, "features": [x], "label": "fraud" if is_rare else "ok"})
    driver = Driver().send(*labelled_late(events, delay))
    (drift,) = drifts(driver)
    assert (drift["signal"], drift["measure"]) == ("error", "ranking")
    assert 10_000 < drift["event"] < 15_000
    assert drift["error_before"] < 0.3 < 0.5 < drift["error_after"]
    assert driver.recent().accuracy() > 0.98


def test_days_and_weeks_are_reported_only_in_their_first_turn():
    chance, events, a_day = random.Random(0), [], 1500
    for number in range(24 * a_day):
        is_weekend, turn = number // a_day % 7 > 4, 2 * math.pi * number / a_day
        load = math.exp(chance.gauss(math.sin(turn) + 3 * is_weekend, 0.5))
        day = "MTWRFSU"[number // a_day % 7]
        events.append({"ts": 1.8e9 + 86_400 * number / a_day, "features": [load, day]})
    alerts = Driver(model=["fmm"]).send(*events).alerts
    alarms = [alert["event"] for alert in alerts if alert["type"] != "outlier"]
    assert 0 < len(alarms) <= 6
    assert max(alarms) < 8 * a_day


def test_a_level_that_was_seen_weeks_ago_is_news_again():
    chance = random.Random(0)
    events = [
        {"ts": 1.8e9 + 100 * number, "features": [chance.gauss(5 * (number % 30_000 < 1000), 1)]}
        for number in range(32_000)
    ]
    found = drifts(Driver(model=["fmm"]).send(*events))
    assert [drift["event"] // 1000 for drift in found] == [1, 30]


def test_what_moved_is_ranked_by_how_much_the_model_relies_on_it():
    events = [event["features"] for event in payments(3000)]
    later = [{"features": e | {"amount": 5 * e["amount"], "age": e["age"] + 900}} for e in events]
    drift = drifts(Driver().send(*payments(4096 + 64, seed=1), *later))[0]
    amount, age = drift["features"]
    assert (amount["feature"], age["feature"]) == ("amount", "age")
    assert amount["reliance"] > 2 * age["reliance"] > 0
    assert (age["before"], age["after"]) == pytest.approx((53, 953), abs=10)


@pytest.mark.parametrize("factor", [100, 0])
@pytest.mark.parametrize("shift", [10, -10])
def test_an_incident_does_not_hide_a_later_and_smaller_change(factor, shift):
    values = np.random.default_rng(1).normal(50, 5, 4500)
    values[2009:2320] *= factor
    values[4000:] += shift
    driver = Driver(model=["fmm"]).send(*({"features": [value]} for value in values.tolist()))
    assert [a["event"] // 1000 for a in driver.alerts if a["type"] != "outlier"] == [2, 4]


@pytest.mark.parametrize(
    ("share", "decision"), [(0.01, {"share": 0.1}), (0.05, {"threshold": 0.05})]
)
def test_a_decision_raises_no_drift_as_it_starts_but_does_when_it_flags_far_more(share, decision):
    for seed in range(12):
        driver = Driver(decision={"class": "fraud"} | decision, reasons="never")
        events = rare_events(9000, share, seed)
        assert not drifts(driver.send(*events[:2500]))
    for event in events[7000:]:
        event["features"][0] += 2 * (event["label"] == "ok")
    assert "error" in {drift["signal"] for drift in drifts(driver.send(*events[2500:]))}
