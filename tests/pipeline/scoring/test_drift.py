import random

import numpy as np
import pytest

from granulo.models.catalogue import DEFAULT_MODEL
from harness.simulations import error_alarms
from tests.support.processing import Driver, two_classes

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
