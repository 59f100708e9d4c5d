"""Outcomes that will never be known, and predictions that silence confirms."""

import random
from itertools import pairwise

import pytest
from pydantic import ValidationError

from granulo.pipeline.commands.messages import Command, pack, with_model
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.outcomes import BY_MACHINE, SETTINGS, factory, reading, ticket
from tests.support.processing import Driver, as_bytes

STOPPED = {"unknown": ["stopped"]}
DEFAULT = {"wait": 5, "default": "ok"}
BLOCKS = {"class": "fail", "blocks": True}
HOT, COLD = reading(0, heat=80.0, id="e"), reading(0, heat=40.0, id="e")
LESSONS = [
    reading(0, heat=float(heat), label="fail" if heat > 60 else "ok") for heat in [40, 80] * 100
]


def told(label):
    return {"id": "e", "label": label}


def taught(**settings):
    """Return a driver whose model takes heat for a failure, and that has counted no outcome."""
    return Driver(**settings).command(Command.START, saved_model(Driver().send(*LESSONS).stream))


def wait_out(driver):
    """End the wait of all the events so far. Those that end it are still waiting."""
    return driver.send(*(reading(0, heat=40.0, id=f"later{n}") for n in range(6)))


def learned(driver):
    """By class, beyond the lessons."""
    counts = driver.stream.models.baselines.labels.tolist()
    return {
        name: n - 100 for name, n in zip(driver.stream.classes, counts, strict=False) if n != 100
    }


@pytest.mark.parametrize(
    "labels", [{}, {"wait": 5}, DEFAULT, {"wait": 5, "accept_predictions": True}]
)
@pytest.mark.parametrize(
    "records",
    [
        [HOT, told("stopped")],
        [told("stopped"), HOT],
        [HOT | told("stopped")],
        [HOT, HOT | told("stopped")],
    ],
    ids=["late", "early", "with its event", "with its event again"],
)
def test_an_unknown_outcome_is_neither_learned_nor_scored(labels, records):
    driver = taught(labels=labels | STOPPED).send(records[0]).restart().send(*records[1:]).restart()
    assert wait_out(driver).outcomes == {"unknown": 1}
    assert (learned(driver), driver.score.scored) == ({}, 200)


@pytest.mark.parametrize("labels", [["stopped", "fail"], ["fail", "stopped"]])
def test_an_outcome_that_is_known_within_the_wait_stands(labels):
    driver = wait_out(taught(labels=DEFAULT | STOPPED).send(HOT, *map(told, labels)))
    assert (learned(driver), driver.stream.outcomes["unknown"]) == ({"fail": 1}, 0)


def test_an_unknown_label_is_no_class_even_at_the_limit():
    driver = taught(labels=STOPPED, limits={"classes": 2}).send(HOT, told("stopped"))
    assert (list(driver.stream.classes), driver.dead_letters) == (["ok", "fail"], [])


@pytest.mark.parametrize("label", [-1, "-1", -1.0])
def test_a_number_can_mean_unknown(label):
    assert taught(labels={"unknown": -1}).send(HOT, told(label)).outcomes == {"unknown": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_a_ticket_can_say_that_outcomes_are_unknown(order):
    driver = taught(labels=DEFAULT | STOPPED | {"horizon": "1h"}, label_fields=BY_MACHINE)
    driver.send(reading(-99, id="other")).send(*[reading(-5), ticket(-1, label="stopped")][::order])
    assert wait_out(driver.restart()).outcomes["unknown"] == 1
    assert learned(driver) == {"ok": 1}


@pytest.mark.parametrize(
    ("records", "outcomes", "classes"),
    [
        ([HOT], {"unknown": 1}, {}),
        ([COLD], {"defaulted": 1}, {"ok": 1}),
        ([HOT, told("ok")], {"joined": 1}, {"ok": 1}),
        ([HOT | told("fail")], {}, {"fail": 1}),
    ],
)
def test_a_blocked_event_is_unknown_unless_a_label_comes(records, outcomes, classes):
    driver = wait_out(taught(labels=DEFAULT, decision=BLOCKS).send(*records).restart())
    assert (driver.outcomes, learned(driver)) == (outcomes, classes)


@pytest.mark.parametrize(("threshold", "outcome"), [(1e-9, "unknown"), (0.5, "defaulted")])
def test_it_is_the_published_decision_that_blocks(threshold, outcome):
    driver = taught(labels=DEFAULT, decision=BLOCKS | {"threshold": threshold}).send(COLD)
    assert wait_out(driver).outcomes == {outcome: 1}


@pytest.mark.parametrize(
    ("records", "classes", "correct"),
    [([HOT], {"fail": 1}, 1), ([COLD], {"ok": 1}, 1), ([HOT, told("ok")], {"ok": 1}, 0)],
)
def test_silence_confirms_a_prediction(records, classes, correct):
    driver = taught(labels={"wait": 5, "accept_predictions": True})
    before = driver.score.correct
    wait_out(driver.send(*records).restart())
    assert (learned(driver), driver.score) == (classes, (201, before + correct))


def test_an_accepted_prediction_can_still_be_corrected():
    driver = taught(labels={"wait": 5, "accept_predictions": True})
    before = driver.score.correct
    wait_out(driver.send(HOT)).send(told("ok"))
    assert (driver.outcomes, driver.score) == ({"defaulted": 1, "corrected": 1}, (201, before))


def test_silence_teaches_nothing_where_there_was_no_prediction():
    driver = wait_out(Driver(labels={"wait": 5, "accept_predictions": True}).send(HOT))
    assert (driver.outcomes, driver.stream.classes) == ({"expired": 1}, {})


@pytest.mark.parametrize("change", ["rollback", "promotion"])
@pytest.mark.parametrize(
    ("settings", "classes"),
    [
        ({"labels": DEFAULT, "decision": BLOCKS}, {}),
        ({"labels": {"wait": 5, "accept_predictions": True}}, {"fail": 1}),
    ],
    ids=["blocked", "accepted"],
)
def test_silence_answers_what_was_published_though_the_models_have_changed(
    change, settings, classes
):
    driver = taught(**settings)
    version = saved_model(driver.stream)
    driver.send(HOT)
    if change == "rollback":
        driver.command(Command.ROLLBACK, version)
    else:
        driver.restart(model=["new", "ensemble"], models={"new": {"kind": "ensemble"}}, **settings)
    assert learned(wait_out(driver.restart())) == classes


@pytest.mark.parametrize("command", [Command.PAUSE, Command.RESUME])
def test_a_prediction_that_is_accepted_in_a_pause_is_scored_and_not_learned(command):
    driver = taught(labels={"wait": 5, "accept_predictions": True})
    first, *_, last = wait_out(driver.send(HOT).command(command)).send(HOT).chances("fail")
    assert (driver.score.scored, first == last) == (201, command == Command.PAUSE)


def with_commands(settings, records):
    """Return them as on a topic, with a pause and a rollback among them, and the run over them."""
    whole, sent = Driver(**settings), []

    def send(values, command=None):
        headers, start = command.headers if command else (), len(sent)
        sent.extend(Record(at, b"s", as_bytes(v), 0, headers) for at, v in enumerate(values, start))
        whole.apply(sent[start:])

    send(records[:400])
    version = pack(saved_model(whole.stream))
    for command, start in ((Command.PAUSE, 400), (Command.RESUME, 500)):
        send([{}], command)
        send(records[start : start + 100])
    for value, command in with_model(Command.ROLLBACK, version):
        send([value], command)
    send(records[600:])
    return whole, sent


@pytest.mark.parametrize("keeps_journal", [False, True])
@pytest.mark.parametrize("way", ["tickets", "unknown", "blocks", "accepted"])
def test_batches_restarts_and_the_journal_change_nothing(way, keeps_journal):
    settings = SETTINGS[way] | {"budgets": {"waiting_events": 110}}
    whole, sent = with_commands(settings, list(factory(way, 700)))
    chance, broken = random.Random(way), Driver(keeps_journal, **settings)
    cuts = sorted({0, len(sent), *range(700, 740), *chance.sample(range(len(sent)), 40)})
    for start, end in pairwise(cuts):
        broken.apply(sent[start:end])
        if chance.random() < 0.2:
            broken.restart()
    assert (broken.predictions, broken.alerts) == (whole.predictions, whole.alerts)
    assert broken.state() == whole.state()
    assert not whole.dead_letters
    assert whole.outcomes["unknown" if way in ("unknown", "blocks") else "defaulted"] > 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": DEFAULT | {"accept_predictions": True}}, "accept_predictions, not both"),
        ({"labels": DEFAULT | {"unknown": "ok"}}, "default can't be one of the unknown"),
        ({"labels": {"unknown": [""]}}, "labels.unknown"),
        ({"decision": BLOCKS}, "decision.blocks needs labels.wait"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValidationError, match=message):
        ProcessorSettings(**settings)
