"""The alerts `one_class` and `no_labels`."""

import random

import pytest

from tests.support.processing import (
    Driver,
    answer,
    labelled_late,
    payments,
    positives_late,
    question,
)

EVENTS = payments(4000)


@pytest.mark.parametrize("model", ["ensemble", "egnn"])
def test_labels_of_one_class_give_one_alert_and_no_confident_prediction(model):
    records = list(positives_late(EVENTS, lambda: 50))
    driver = Driver(model=[model]).send(*records[:2000]).restart().send(*records[2000:])
    (alert,) = [a for a in driver.alerts if a["type"] not in ("new_class", "outlier")]
    assert (alert["type"], alert["problem"], alert["feature"]) == (
        "data_quality",
        "one_class",
        None,
    )
    assert "labels.default" in alert["message"]
    assert sum(p["prediction"] is not None for p in driver.predictions) < 50
    assert {(p["prediction"], p["probabilities"]) for p in driver.predictions[200:]} == {
        (None, None)
    }


def test_predictions_come_back_with_a_second_class():
    driver = Driver().send(*positives_late(EVENTS[:500], lambda: 5))
    driver.send({"id": 499, "label": "ok"}, question(EVENTS[500]))
    assert [p["prediction"] is None for p in driver.predictions[-2:]] == [True, False]


def test_a_slow_start_with_a_rare_class_is_no_problem():
    events, chance = [event | {"label": "ok"} for event in EVENTS], random.Random(0)
    for records in (
        events,
        labelled_late(events, 1500),
        positives_late(events, lambda: chance.randrange(1500), "ok"),
    ):
        driver = Driver().send(*records)
        assert (driver.problems, driver.predictions[-1]["prediction"]) == ([], "ok")


def test_rare_labels_and_events_that_never_have_any_are_no_problem():
    rare = [e if e["id"] % 7 else e | {"label": "ok"} for e in EVENTS]
    driver = Driver(labels={"wait": 100, "default": "ok"}).send(*positives_late(rare, lambda: 9))
    assert driver.problems == Driver().send(*map(question, EVENTS)).problems == []


def test_labels_that_stop_are_reported_once_each_time():
    driver = Driver().send(*EVENTS[:200], *map(question, EVENTS[200:1500])).restart()
    driver.send(*map(question, EVENTS[1500:]))
    assert driver.problems == [("no_labels", 1200)]
    driver.send(*({"features": e["features"], "label": e["label"]} for e in EVENTS * 16))
    driver.send(*map(question, EVENTS[:1500]))
    assert [problem for problem, _ in driver.problems] == ["no_labels"] * 2


def test_a_pause_that_keeps_coming_is_reported_only_the_first_time():
    days = [EVENTS[:1500]] * 5
    driver = Driver(model=["fmm"]).send(
        *(part(e) for day in days for part in (question, answer) for e in day)
    )
    assert len(driver.problems) == 1


def test_labels_that_never_join_are_reported():
    records = [r | {"id": f"x{r['id']}"} if "label" in r else r for r in labelled_late(EVENTS, 5)]
    driver = Driver().send(*records)
    (alert,) = [a for a in driver.alerts if a["type"] != "outlier"]
    assert (alert["problem"], alert["event"]) == ("no_labels", 1000)
    assert "same key and id" in alert["message"]


def test_labels_under_a_key_of_their_own_are_reported():
    assert Driver().send(*map(answer, EVENTS)).problems == [("no_labels", 0)]


def test_defaults_with_no_label_ever_are_reported_once_no_class_is_likely_to_be_so_rare():
    driver = Driver(labels={"wait": 500, "default": "ok"}).send(*map(question, payments(33_000)))
    assert driver.problems == [("no_labels", 32_001)]


def test_a_few_labels_of_the_usual_class_do_not_hide_that_it_is_not_reported():
    cleared = (e if e["id"] % 400 == 0 else question(e) for e in EVENTS)
    driver = Driver().send(
        *(e if e["label"] == "fraud" else sent for e, sent in zip(EVENTS, cleared, strict=True))
    )
    (alert,) = [a for a in driver.alerts if a["type"] == "data_quality"]
    assert (alert["problem"], "labels.default" in alert["message"]) == ("one_class", True)


def test_labels_whose_events_had_no_room_to_wait_are_reported_as_that():
    driver = Driver(budgets={"waiting_events": 2}, labels={"wait": 5000})
    driver.send(*map(question, EVENTS), *map(answer, EVENTS[:1500]))
    (alert,) = [a for a in driver.alerts if a["type"] == "data_quality"]
    assert "Raise budgets.waiting_events" in alert["message"]


def test_events_that_have_lost_their_ids_are_reported_and_not_learned_as_the_default():
    sent = [
        {"features": r["features"]} if "features" in r and r["id"] >= 2000 else r
        for r in positives_late(EVENTS, lambda: 50)
    ]
    driver = Driver(labels={"wait": 100, "default": "ok"}).send(*sent)
    assert driver.problems[0] == ("no_ids", 2200)
    assert sum(driver.chances()[3000:]) > 0.7 * sum(e["label"] == "fraud" for e in EVENTS[3000:])
