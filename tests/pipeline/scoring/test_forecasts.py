"""Probabilities, decisions and reasons."""

import random
from itertools import pairwise

import numpy as np
import pytest
from pydantic import ValidationError

from granulo.pipeline.errors import PipelineError
from tests.support.processing import Driver, labelled_late, payments, two_classes

EVENTS = payments(6000)


@pytest.fixture(scope="module")
def plain():
    return Driver().send(*EVENTS).predictions


def test_probabilities_cover_the_classes_and_agree_with_the_prediction(plain):
    assert plain[0]["probabilities"] is None
    for prediction in plain[100:]:
        chances = prediction["probabilities"]
        assert (sorted(chances), sum(chances.values())) == (
            ["fraud", "ok"],
            pytest.approx(1, abs=1e-5),
        )
        assert max(chances.values()) == chances[prediction["prediction"]]
        assert prediction["confidence"] == pytest.approx(max(chances.values()), abs=2e-6)


def test_the_rare_class_comes_as_often_as_its_probability_says(plain):
    chances = np.array([p["probabilities"]["fraud"] for p in plain[2000:]])
    gaps = chances - [event["label"] == "fraud" for event in EVENTS[2000:]]
    assert abs(np.bincount((10 * chances).astype(int), gaps)).sum() / len(gaps) < 0.025


def test_of_many_classes_the_ten_likeliest_are_given():
    driver = Driver().send(*({"features": [n % 15], "label": n % 15} for n in range(600)))
    chances = driver.predictions[-1]["probabilities"]
    assert (len(chances), next(iter(chances))) == (10, "14")
    assert list(chances.values()) == sorted(chances.values(), reverse=True)


def test_a_threshold_decides_and_changes_no_probability(plain):
    decided = Driver(decision={"class": "fraud", "threshold": 0.1}).send(*EVENTS).predictions
    assert [p["probabilities"] for p in decided] == [p["probabilities"] for p in plain]
    flagged = [p for p in decided[100:] if p["prediction"] == "fraud"]
    assert flagged == [p for p in decided[100:] if p["probabilities"]["fraud"] >= 0.1]
    assert 0.1 <= min(p["confidence"] for p in flagged) < 0.2


@pytest.mark.parametrize("share", [0.01, 0.2])
def test_a_share_flags_that_many_of_the_likeliest(share):
    driver = Driver(decision={"class": "fraud", "share": share}).send(*EVENTS)
    is_flagged = np.array([p["prediction"] == "fraud" for p in driver.predictions[2000:]])
    is_fraud = np.array([event["label"] == "fraud" for event in EVENTS[2000:]])
    assert is_flagged.mean() == pytest.approx(share, abs=3 * np.sqrt(share / len(is_flagged)))
    assert (is_flagged & is_fraud).sum() > 0.7 * min(is_flagged.sum(), is_fraud.sum())


def test_a_share_holds_when_all_events_look_alike():
    events = [{"features": [1], "label": label} for label in "ab" * 20] + [{"features": [1]}] * 2000
    driver = Driver(decision={"class": "b", "share": 0.05}).send(*events)
    assert sum(p["prediction"] == "b" for p in driver.predictions[-1000:]) == pytest.approx(
        50, abs=5
    )


def test_a_class_is_named_as_a_label_would_be():
    driver = Driver(decision={"class": True, "threshold": 1e-6})
    driver.send(*two_classes(50, names=("true", "false")))
    assert {prediction["prediction"] for prediction in driver.predictions[10:]} == {"true"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decision": {"threshold": 0.2}}, "decision.class"),
        ({"decision": {"class": "a", "threshold": 0.2, "share": 0.1}}, "not both"),
        ({"decision": {"class": "a", "share": 5}}, "less than 1"),
        ({"decision": {"class": "a", "share": 0.1}, "model": ["egnn"]}, "egnn has none"),
    ],
)
def test_a_decision_that_cannot_be_made_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Driver(**settings)


def test_a_decision_is_refused_for_a_stored_model_without_probabilities():
    with pytest.raises(PipelineError, match="egnn has none"):
        Driver(model=["egnn"]).send(EVENTS[0]).restart(decision={"class": "ok", "share": 0.1})


def test_the_first_reason_is_the_planted_cause_with_its_value(plain):
    right = []
    for prediction, event in zip(plain[3000:], EVENTS[3000:], strict=True):
        features = event["features"]
        is_large, is_risky = features["amount"] > 150, int(features["merchant"][1:]) % 20 == 0
        if prediction["prediction"] == "fraud" and is_large != is_risky:
            cause, first = "amount" if is_large else "merchant", prediction["reasons"][0]
            right.append((first["feature"], first["value"]) == (cause, features[cause]))
            effects = [reason["effect"] for reason in prediction["reasons"]]
            assert effects == sorted(effects, reverse=True)
    assert sum(right) > 0.95 * len(right) > 100


def test_reasons_are_right_when_the_granules_decide():
    chance, events = random.Random(0), []
    for number in range(4000):
        is_fault = chance.random() < 0.3
        features = {name: chance.gauss(0, 1) for name in "abcde"}
        features["c"] += 6 * is_fault + number / 10
        events.append({"features": features, "label": is_fault})
    explained = [p["reasons"] for p in Driver().send(*events).predictions[2500:] if p["reasons"]]
    assert sum(reasons[0]["feature"] == "c" for reasons in explained) > 0.9 * len(explained) > 300


@pytest.mark.parametrize(
    ("setting", "explained"),
    [("uncommon", {"fraud"}), ("always", {"fraud", "ok"}), ("never", set())],
)
def test_a_setting_says_which_predictions_have_reasons(setting, explained):
    predictions = Driver(reasons=setting).send(*EVENTS[:1500]).predictions[500:]
    assert {p["prediction"] for p in predictions if p["reasons"]} == explained


def test_batches_and_restarts_change_nothing_through_every_stage_of_a_long_stream():
    """Late labels, a growing table, a third class, a time, resting members and a full window."""
    chance, events = random.Random(0), payments(5600, merchants=1500)
    for number, event in enumerate(events):
        event |= {"ts": 600 * number} if number > 700 else {}
        event |= {"label": "odd"} if number > 1500 and event["features"]["age"] == 20 else {}
        event["features"] |= {"gap": chance.random()} if number > 3000 and number % 3 else {}
    records = list(labelled_late(events, 60))
    settings = {
        "decision": {"class": "fraud", "share": 0.05},
        "limits": {"partition_bytes": 2_000_000},
    }
    unbroken, broken = Driver(**settings).send(*records), Driver(**settings)
    for start, end in pairwise([0, *sorted(chance.sample(range(len(records)), 60)), len(records)]):
        broken.send(*records[start:end])
        if chance.random() < 0.5:
            broken.restart()
    assert broken.predictions == unbroken.predictions
    assert broken.state() == unbroken.state()
    assert unbroken.stream.horizon < len(events)
    assert not unbroken.stream.models.state()["model0/rest.is_awake"].all()


def test_waiting_events_keep_their_probabilities_when_models_are_rearranged():
    records, second = list(labelled_late(EVENTS[:600], 200)), {"second": {"kind": "ensemble"}}
    driver = Driver().send(*records[:700])
    driver.restart(model=["second", "egnn", "ensemble"], models=second).restart().send(
        *records[700:]
    )
    new, _, old = driver.stream.models
    assert (
        old.record.recent.scores()
        == Driver().send(*records).stream.models.published.record.recent.scores()
    )
    assert 0 < new.record.recent.sums[0] <= 150


def test_a_model_never_decides_on_a_class_that_it_has_had_no_label_of():
    settings = {"model": ["ensemble", "egnn"], "decision": {"class": "fraud", "share": 0.5}}
    driver = Driver(model=["egnn"]).send({"features": [0], "label": "fraud"}).restart(**settings)
    assert "fraud" not in {p["prediction"] for p in driver.send(*two_classes(50)).predictions}
