"""A feature that the model knows, under another name."""

import warnings
from pathlib import Path

import pandas as pd
import pytest

import granulo
from granulo.pipeline.storage.model_files import saved_file
from tests.granulo.test_serve import save, serving
from tests.support.processing import Driver, payments

EVENTS = payments(400)


def renamed(event, to="Amount"):
    features = {to if name == "amount" else name: x for name, x in event["features"].items()}
    return event | {"features": features}


def renamings(driver):
    return [(a["feature"], a["event"]) for a in driver.alerts if a.get("problem") == "renamed"]


@pytest.mark.parametrize("to", ["Amount", "sum"])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_stream_names_it_once_at_its_first_event(to, restarts):
    driver = Driver().send(*EVENTS[:200])
    driver = driver.restart() if restarts else driver
    driver.send(*(renamed(event, to) for event in EVENTS[200:]))
    assert renamings(driver) == [("amount", 201)]
    assert any(f"has {to!r} instead" in alert.get("message", "") for alert in driver.alerts)


@pytest.mark.parametrize("name", ["s", "*"])
def test_a_warm_start_names_it(name):
    file = saved_file(Driver().send(*EVENTS[:200]).stream)
    driver = Driver().starting_from(file, name).send(renamed(EVENTS[200]))
    assert [feature for feature, _ in renamings(driver)] == ["amount"]


def test_features_that_come_and_go_are_not_renamed():
    events = [e | {"features": {"x": i % 7, f"word{i % 150}": 1}} for i, e in enumerate(EVENTS)]
    assert not renamings(Driver().send(*events))


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, x: model.predict_one(x),
        lambda model, x: model.predict_many([x]),
        lambda model, x: model.predict_many(pd.DataFrame([x])),
        lambda model, x: model.learn_one(x, "ok"),
    ],
)
def test_python_warns_once(ask):
    model = granulo.Classifier()
    model.learn_many([e["features"] for e in EVENTS], [e["label"] for e in EVENTS])
    with pytest.warns(UserWarning, match="feature 'amount', and the event has 'Amount'"):
        ask(model, renamed(EVENTS[0])["features"])
    with warnings.catch_warnings(action="error"):
        ask(model, renamed(EVENTS[1])["features"])


@pytest.mark.slow
def test_serve_names_it_in_a_header_and_in_its_log():
    save(file := Path("s.granulo"), EVENTS)
    with serving(file) as client:
        assert client.post(renamed(EVENTS[0]))[0] == 200
        assert client.headers["Granulo-Renamed"] == "amount"
        client.post(EVENTS[0])
        assert "Granulo-Renamed" not in client.headers
    assert "the event has 'Amount' instead" in Path("s.log").read_text()
