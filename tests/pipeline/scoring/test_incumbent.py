"""The user's own model, scored beside ours and mixed in."""

import random

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from granulo.pipeline.decoding.incumbent import UNREADABLE, read_answer
from granulo.pipeline.outputs.metrics.readings import counters, ratios
from tests.support.processing import Driver, labelled_late, payments, two_classes


def knowing(events, stale_from=np.inf):
    """It sees what the features don't show, until it goes stale and guesses."""
    chance = random.Random(1)
    for event in events:
        is_likely = event["label"] == "fraud" if event["id"] < stale_from else chance.random() < 0.3
        yield event | {"incumbent": {"fraud": round(0.9 * is_likely + 0.01 * chance.random(), 4)}}


def auc(driver, events, start=0):
    return roc_auc_score([e["label"] == "fraud" for e in events[start:]], driver.chances()[start:])


def test_before_any_label_its_answer_is_ours():
    driver = Driver().send(
        *({"features": [1], "incumbent": a} for a in ({"fraud": 0.07}, {"fraud": 0.8}, "ok"))
    )
    assert [(p["prediction"], p["confidence"], p["probabilities"]) for p in driver.predictions] == [
        (None, None, {"fraud": 0.07}),  # the other class has no name yet
        ("fraud", 0.8, {"fraud": 0.8}),
        ("ok", 0.9, {"ok": 0.9, "fraud": 0.1}),
    ]


def test_a_default_class_and_a_decision_apply_to_its_answer_from_the_start():
    driver = Driver(labels={"default": "ok"}, decision={"class": "fraud", "threshold": 0.2})
    driver.send(*({"features": [1], "incumbent": {"fraud": chance}} for chance in (0.1, 0.3)))
    assert [(p["prediction"], p["confidence"]) for p in driver.predictions] == [
        ("ok", 0.9),
        ("fraud", 0.3),
    ]


def test_before_any_label_it_is_believed_and_the_baselines_are_not_held_back():
    events = [event | {"incumbent": {"fraud": 0.06}} for event in payments(600)]
    driver = Driver(labels={"wait": 300, "default": "ok"}).send(*events[:200])
    assert ratios(driver.stream)["estimated_accuracy", "incumbent"] == pytest.approx(0.94)
    assert driver.send(*events[200:]).scores["majority"] == driver.score


def test_we_keep_up_with_one_that_knows_more_than_the_features():
    events = list(knowing(payments(3000)))
    driver = Driver().send(*labelled_late(events, 500))
    assert auc(driver, events) > 0.995
    assert driver.scores["incumbent"] == (3000, 3000)
    assert ratios(driver.stream)["auc", "incumbent"] == 1


def test_when_it_goes_stale_an_alarm_names_it_and_we_leave_it_behind():
    events = list(knowing(payments(9000), stale_from=3000))
    driver = Driver().send(*labelled_late(events, 100))
    (alarm, *_) = [a for a in driver.alerts if a["type"] == "drift" and a["model"] == "incumbent"]
    assert 3100 < alarm["event"] < 3200
    assert counters(driver.stream)["drifts", "incumbent", "error"] >= 1
    alone = Driver().send(*labelled_late(payments(9000), 100))
    assert auc(driver, events, 6000) > auc(alone, events, 6000) - 0.01
    assert driver.recent().accuracy() > 0.96 > 0.75 > driver.recent(1).accuracy()


def test_switching_it_off_leaves_the_model_that_would_have_been_learned_without_it():
    events = payments(2500)
    events[0] |= {"label": "fraud"}  # so that the classes are numbered alike
    driver, alone = Driver().send(*knowing(events[:2000]), *events[2000:]), Driver().send(*events)
    assert driver.chances()[2000:] == pytest.approx(alone.chances()[2000:], abs=0.02)


def test_it_may_start_while_events_wait_and_is_scored_only_where_it_answered():
    events = [
        e | {"incumbent": e["label"]} if n > 299 else e for n, e in enumerate(two_classes(400))
    ]
    records = list(labelled_late(events, 50))
    driver = Driver(model=["fmm"]).send(*records[:600]).restart(model=["egnn", "fmm"])
    assert driver.send(*records[600:]).scores["incumbent"] == (100, 100)
    assert ("auc", "incumbent") not in ratios(driver.stream)


def test_a_broken_one_costs_no_event_and_few_classes():
    answers = [f"id-{n}" if n % 2 else {"a": 9} for n in range(600)]
    driver = Driver().send(
        *(e | {"incumbent": a} for e, a in zip(two_classes(600), answers, strict=True))
    )
    assert (driver.dead_letters, driver.unreadable) == ([], {"incumbent": 300})
    assert len(driver.stream.classes) == 10
    assert np.mean([p["prediction"] in "ab" for p in driver.predictions[300:]]) > 0.99


def test_a_model_that_already_has_the_name_keeps_it():
    driver = Driver(model=["incumbent"], models={"incumbent": {"kind": "fmm"}})
    driver.send(*(event | {"incumbent": "z"} for event in two_classes(20)))
    assert (list(driver.scores), len(driver.stream.classes)) == (
        ["incumbent", "majority", "no_change"],
        2,
    )


@pytest.mark.parametrize(
    ("fields", "record"),
    [
        ({"incumbent_class": "fraud"}, {"features": {"x": 1}, "incumbent": 0.75}),
        ({"incumbent_class": "fraud", "id": "id"}, {"x": 1, "incumbent": "0.75"}),
        ({"incumbent": "old.says"}, {"x": 1, "old": {"says": {"fraud": 0.75}}}),
    ],
)
def test_fields_say_where_its_answer_is_and_it_is_never_a_feature(fields, record):
    driver = Driver(fields=fields).send(record)
    assert (driver.chances(), driver.columns) == ([0.75], [("x", None)])


@pytest.mark.parametrize(
    ("raw", "read"),
    [
        *((raw, "1") for raw in (1, 1.0, "1", " 1.0")),
        (True, "true"),
        *((raw, None) for raw in ("", "N/A", float("nan"), {"a": None})),
        ({" a": "0.5", "b": 0, "c": None}, {"a": 0.5, "b": 0}),
        *(
            (raw, UNREADABLE)
            for raw in (0.3, "0.3", [0.3], {"a": 1.5}, {"a": 0.7, "b": 0.7}, "x" * 11)
        ),
    ],
)
def test_how_an_answer_is_read(raw, read):
    assert read_answer(raw, None, text_length=10) == read


@pytest.mark.parametrize("delay", [0, 500])
@pytest.mark.parametrize("weight", [4, 15])
def test_one_that_was_trained_with_class_weights_does_not_bias_the_probabilities(weight, delay):
    events = payments(8000)
    for event in events:
        features = event["features"]
        risk = 0.8 if features["amount"] > 150 or int(features["merchant"][1:]) % 20 == 0 else 0.005
        event["incumbent"] = {"fraud": weight * risk / (weight * risk + 1 - risk)}
    driver = Driver().send(*(labelled_late(events, delay) if delay else events))
    rate = np.mean([event["label"] == "fraud" for event in events[3000:]])
    assert np.mean(driver.chances()[3000:]) == pytest.approx(rate, rel=0.1)
