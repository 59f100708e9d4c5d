"""Streams whose labels depend on what the model predicts."""

import random

import numpy as np
import pytest

from tests.support.processing import Driver

WAITING = {"wait": 500, "default": "ok"}
BLOCKED_FROM = 15_000
SHORT_WINDOW = {"partition_bytes": 6_000_000}  # so that the past is soon pushed out of it


def blocked_payments(count, is_told=False):
    """The largest tenth are often fraud, until they are blocked and get no chargeback."""
    chance, records, large = random.Random(0), [], []
    for number in range(count):
        size = round(chance.random(), 4)
        records.append({"id": number, "features": {"size": size, "noise": chance.random()}})
        large.append(size > 0.9)
        if large[-1] and number >= BLOCKED_FROM:
            records += [{"id": number, "label": "blocked"}] * is_told
        elif chance.random() < (0.7 if large[-1] else 0.005):
            records.append({"id": number, "label": "fraud"})
    return records, np.array(large)


def chance_of_large(driver, large, start, end):
    return np.array(driver.chances())[start:end][large[start:end]].mean()


@pytest.mark.parametrize(
    ("is_told", "settings"),
    [
        (True, {"labels": WAITING | {"unknown": ["blocked"]}}),
        (
            False,
            {"labels": WAITING, "decision": {"class": "fraud", "threshold": 0.2, "blocks": True}},
        ),
    ],
)
def test_a_blocked_pattern_is_kept_long_after_its_labels_would_have_left_the_window(
    is_told, settings
):
    records, large = blocked_payments(50_000, is_told)
    driver = Driver(limits=SHORT_WINDOW, **settings).send(*records)
    assert driver.stream.horizon <= 2**14
    assert chance_of_large(driver, large, 45_000, 50_000) > 0.45
    assert np.mean(np.array(driver.chances())[45_000:][~large[45_000:]]) < 0.02
    assert driver.stream.outcomes["unknown"] > 3_000
    assert list(driver.stream.classes) == ["ok", "fraud"]
    assert not driver.problems


def test_untold_it_says_once_which_settings_to_use_before_the_pattern_has_halved():
    records, large = blocked_payments(25_000)
    driver = Driver(labels=WAITING).send(*records)
    (alert,) = (one for one in driver.alerts if "problem" in one)
    assert alert["problem"] == "blocked"
    assert "decision.blocks" in alert["message"]
    assert "labels.unknown" in alert["message"]
    at = alert["event"]
    before = chance_of_large(driver, large, BLOCKED_FROM - 1000, BLOCKED_FROM)
    assert chance_of_large(driver, large, at - 200, at) > before / 2


def routed(count, corrects_all, **settings):
    """A support team says where a ticket should have gone, a little later."""
    chance, driver, truths = random.Random(0), Driver(**settings), []
    centres = [[chance.gauss(0, 1.2) for _ in range(6)] for _ in range(8)]
    for start in range(0, count, 50):
        queues = [chance.randrange(8) for _ in range(50)]
        truths += (f"q{queue}" for queue in queues)
        points = ([chance.gauss(mean, 1) for mean in centres[queue]] for queue in queues)
        driver.send(*({"id": start + at, "features": point} for at, point in enumerate(points)))
        guesses = enumerate((one["prediction"] for one in driver.predictions[start:]), start)
        wrong = [number for number, guess in guesses if corrects_all or guess != truths[number]]
        driver.send(*({"id": number, "label": truths[number]} for number in wrong))
    return driver, np.array([one["prediction"] for one in driver.predictions]) == truths


def test_with_only_errors_corrected_it_learns_as_well_and_reports_the_true_accuracy():
    driver, right = routed(6000, False, labels={"accept_predictions": True, "wait": 100})
    assert right[2000:].mean() > routed(6000, True)[1][2000:].mean() - 0.02 > 0.7
    assert driver.score.accuracy == pytest.approx(right[: driver.score.scored].mean())
    assert not driver.problems


def test_labels_that_come_only_for_errors_raise_one_alert_that_names_the_setting():
    driver, _ = routed(5000, False)
    (alert,) = (one for one in driver.alerts if "problem" in one)
    assert alert["problem"] == "only_errors"
    assert "labels.accept_predictions" in alert["message"]
    assert not routed(3000, True)[0].problems


def test_a_class_that_is_merely_rare_raises_no_alert_and_labels_that_stop_do():
    chance, records = random.Random(0), []
    for number in range(60_000):
        records.append({"id": number, "features": [chance.random()]})
        records += [{"id": number, "label": "fraud"}] * (chance.random() < 1 / 2000)
    driver = Driver(labels=WAITING).send(*records)
    assert not driver.problems
    driver.send(*({"id": -number, "features": [chance.random()]} for number in range(1, 50_000)))
    assert [one["problem"] for one in driver.alerts if "problem" in one] == ["no_labels"]


def test_accepting_predictions_needs_a_wait():
    with pytest.raises(ValueError, match="needs a wait"):
        Driver(labels={"accept_predictions": True})
