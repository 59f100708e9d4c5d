"""Features that break."""

import random

import pytest

from granulo.pipeline.outputs.metrics.readings import counters, sizes
from tests.support.processing import Driver, payments

BREAK_AT = 1500


def broken(feature, value, spans=((BREAK_AT, 3000),), count=3000, has_labels=False):
    chance = random.Random(0)
    for number, event in enumerate(payments(count)):
        event["features"]["channel"] = chance.choice(["web", "shop", "phone"])
        if any(start <= number < end for start, end in spans):
            event["features"][feature] = value(chance) if callable(value) else value
        yield event if has_labels or number < BREAK_AT else {"features": event["features"]}


def alarms(driver):
    kinds = "data_quality", "drift"
    return [a for a in driver.alerts if a["type"] in kinds and a.get("problem") != "no_labels"]


@pytest.mark.parametrize(
    ("feature", "value", "problem", "shown"),
    [
        ("amount", None, "missing", None),
        ("channel", "", "missing", None),
        (
            "amount",
            lambda chance: chance.choice([None, None, 1 + chance.random()]),
            "missing",
            None,
        ),
        ("amount", 0, "stuck", 0),
        ("amount", lambda chance: 7 if chance.random() > 0.02 else chance.random(), "stuck", 7),
        ("channel", "web", "stuck", "web"),
        ("channel", "WEB-2", "new_category", "WEB-2"),
        ("merchant", "unknown", "new_category", "unknown"),  # which finds no column
        (
            "merchant",
            lambda chance: chance.choice(["new", f"m{chance.randrange(300)}"]),
            "new_category",
            "new",
        ),
        ("amount", "ERR", "wrong_type", None),
        ("amount", lambda chance: f"EUR {chance.randrange(900)}", "wrong_type", None),
        ("channel", lambda chance: chance.randrange(3), "wrong_type", None),
    ],
)
def test_a_break_is_named_once_with_no_labels(feature, value, problem, shown):
    driver = Driver().send(*broken(feature, value))
    (alert,) = (alert for alert in alarms(driver) if alert["type"] == "data_quality")
    assert (alert["problem"], alert["feature"], alert["value"]) == (problem, feature, shown)
    assert BREAK_AT < alert["event"] <= BREAK_AT + 300
    assert repr(feature) in alert["message"]
    assert counters(driver.stream)["data_quality_alerts", problem] == 1


@pytest.mark.parametrize(("feature", "value"), [("amount", 0), ("channel", "WEB-2")])
def test_it_is_not_also_reported_as_drift(feature, value):
    assert len(alarms(Driver().send(*broken(feature, value)))) == 1


@pytest.mark.parametrize(("words", "alerts"), [(60, 0), (400, 1)])
def test_going_back_to_its_type_is_no_break(words, alerts):
    spans = [(BREAK_AT, BREAK_AT + words)]
    events = broken("amount", lambda chance: f"EUR {chance.randrange(900)}", spans, count=7000)
    driver = Driver(model=["fmm"]).send(*events)
    assert (len(alarms(driver)), sizes(driver.stream)["broken_features",]) == (alerts, 0)


def test_each_takeover_of_a_well_mixed_feature_is_reported():
    events = list(broken("channel", "web", [], count=9000))
    for start in range(2000, 9000, 2000):
        for event in events[start : start + 300]:
            event["features"]["channel"] = f"new {start}"
    assert len(alarms(Driver(model=["fmm"]).send(*events))) == 4


def filled(user, users=300, share=1.0, spans=((BREAK_AT, 3000),), count=3500):
    """Each user has an age and a country of their own, but the one who fills it has no zone."""
    chance = random.Random(0)
    for number in range(count):
        own = chance.randrange(users)
        features = {"user": f"u{own}", "age": own % 60, "country": f"c{own % 3}", "zone": own % 7}
        if any(start <= number < end for start, end in spans) and chance.random() < share:
            features = {"user": user, "age": 33, "country": "far"}
        yield {"features": features | {"amount": chance.lognormvariate(3, 1)}}


def problems(events):
    alerts = alarms(Driver(model=["fmm"]).send(*events))
    return {(a["problem"], a["feature"]): a["event"] for a in alerts if "problem" in a}


@pytest.mark.parametrize(
    ("user", "users", "share"),
    [("u7", 300, 1), ("u7", 60, 1), ("alice", 5000, 1), ("u7", 300, 0.5), ("bot-1", 300, 0.9)],
)
def test_a_user_who_fills_the_stream_for_a_while_breaks_nothing(user, users, share):
    assert problems(filled(user, users, share)) == {}


def test_nor_does_one_who_comes_straight_after_another():
    events = list(filled("u7", spans=[(1000, 1600)], count=1600))
    for event in events[1000:1300]:
        event["features"] |= {"user": "u8", "age": 8, "country": "c2", "zone": 1}
    assert problems(events) == {}


def test_a_category_with_few_values_is_no_entity():
    assert problems(filled("u7", users=25))["stuck", "user"] < BREAK_AT + 150


def test_but_one_value_for_ever_does():
    found = problems(filled("u7", spans=[(BREAK_AT, 7000)], count=7000))
    assert found["new_category", "user"] > BREAK_AT + 4500


@pytest.mark.parametrize("default", ["unknown", "NULL", "Guest", "-1"])
def test_a_default_is_no_user_even_after_one_has_filled_the_stream(default):
    events = list(filled("u7", spans=[(500, 1500)], count=2500))
    for event in events[2000:]:
        event["features"]["user"] = default
    assert 2000 < problems(events).pop(("new_category", "user")) < 2150


def test_a_number_that_freezes_is_found_when_other_users_show_it():
    events = list(filled("u7", spans=[(1000, 1500)], count=1700))
    for event in events[1200:]:
        event["features"]["amount"] = 5
    ((problem, event),) = problems(events).items()
    assert (problem, 1500 < event < 1600) == (("stuck", "amount"), True)


def test_reliance_is_of_the_model_that_is_published_now():
    events = list(broken("amount", None))
    driver = Driver().send(*events[:BREAK_AT]).restart(model=["fmm", "ensemble"])
    assert alarms(driver.send(*events[BREAK_AT:1700]))[0]["reliance"] is None


def test_a_second_outage_is_reported_but_a_nightly_one_is_a_habit():
    nights = [(start, start + 300) for start in range(1000, 7000, 1000)]
    driver = Driver().send(*broken("age", None, nights, count=7000, has_labels=True))
    assert [event // 1000 for _, event in driver.problems] == [1, 2]


def test_the_gauge_is_up_until_it_is_fixed_or_has_lasted_a_period():
    events = list(broken("age", None, [(1000, 1300), (2000, 40_000)], count=32_000))
    events = [event | {"ts": 1_800_000_000 + 100 * number} for number, event in enumerate(events)]
    driver, readings = Driver(model=["fmm"]), []
    for start, end in ((0, 1200), (1200, 1500), (1500, 9000), (9000, 32_000)):
        readings.append(sizes(driver.send(*events[start:end]).stream)["broken_features",])
    assert readings == [1, 0, 1, 0]
    assert len(alarms(driver)) == 2


def test_alarms_do_not_depend_on_batches_or_restarts():
    events = list(broken("channel", "new", has_labels=True))
    for event in events[2200:]:
        event["features"] |= {"amount": 50 * event["features"]["amount"], "age": None}
    whole, pieces = Driver().send(*events), Driver()
    for start in range(0, len(events), 173):
        pieces.send(*events[start : start + 173]).restart()
    assert len(alarms(whole)) >= 3
    assert (pieces.alerts, pieces.state()) == (whole.alerts, whole.state())


@pytest.mark.parametrize("time", [None, "2026-03-01T09:30:00Z"])
def test_a_prediction_from_no_features_is_the_classes_shares(time):
    events = [event | {"ts": time} for event in payments(2000)]
    empty = {"features": dict.fromkeys(events[0]["features"]), "ts": time}
    prediction = Driver().send(*events, empty).predictions[-1]
    share = sum(event["label"] == "fraud" for event in events) / len(events)
    assert prediction["probabilities"]["fraud"] == pytest.approx(share, abs=0.02)
    assert (prediction["reasons"], prediction["granule"]) == (None, None)
    assert Driver(model=["egnn"]).send(*events, empty).predictions[-1]["prediction"] is None
