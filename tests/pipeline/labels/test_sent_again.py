"""An event that comes twice is predicted twice, and learned and scored once."""

from pathlib import Path

import orjson
import pytest

from tests.support.processing import Driver, answer, as_bytes, payments, question
from tests.support.tools import granulo

EVENTS = [event | {"ts": 1_800_000_000 + event["id"]} for event in payments(400)]
DEFAULT = {"wait": 20, "default": "ok"}


def asked(event):
    return question(event) | {"ts": event["ts"]}


def whole(event):
    return event


def untimed(event):
    return question(event) | {"label": event["label"]}


def later(event):
    return event | {"ts": event["ts"] + 0.5}


def wrong(event):
    return event | {"label": "ok"}


def judged(driver):
    """What it makes of new events, once every wait has ended."""
    driver.restart().send(*(asked(e) | {"id": f"new {e['id']}"} for e in EVENTS[:100]))
    return driver.chances()[-50:]


@pytest.mark.parametrize("labels", [{}, DEFAULT])
@pytest.mark.parametrize(
    ("sent", "once"),
    [
        ((question, untimed, answer), (question, answer)),
        ((question, answer, untimed), (question, answer)),
        ((asked, later, answer), (asked, answer)),
        ((asked, asked, answer), (asked, answer)),
        ((asked, answer, asked, answer), (asked, answer)),
        ((whole, whole), (whole,)),
        ((wrong, whole), (wrong, answer)),
    ],
)
def test_it_teaches_what_it_would_have_once(sent, once, labels):
    if labels:  # the wait is in events, and the second one counts
        labels = (
            labels | {"wait": "20s"} if asked in sent or whole in sent else labels | {"wait": 1}
        )
    drivers = [
        Driver(model=["ensemble"], labels=labels).send(*(f(e) for e in EVENTS for f in forms))
        for forms in (sent, once)
    ]
    assert len(drivers[0].predictions) == 2 * len(EVENTS)
    ours, twins = map(judged, drivers)
    assert sum(ours) == pytest.approx(sum(twins), rel=0.1)
    assert drivers[0].score.scored == pytest.approx(drivers[1].score.scored, abs=2)


def test_one_that_comes_again_with_more_features_takes_the_first_ones_place():
    more = [event | {"features": event["features"] | {"note": 1}} for event in EVENTS]
    records = (r for pair in zip(EVENTS, more, strict=True) for r in (asked(pair[0]), pair[1]))
    driver = Driver().send(*records).restart().send(*map(answer, EVENTS))
    assert driver.score.scored == len(EVENTS)


def test_it_is_known_though_the_stream_has_gained_a_feature_since():
    first = asked(EVENTS[0])
    driver = Driver(labels=DEFAULT).send(first, {"features": {"new": 1}}).restart().send(first)
    assert (driver.waiting, driver.outcomes) == (2, {})


@pytest.mark.slow
def test_a_backtest_scores_it_once():
    records = (form(event) for event in EVENTS for form in (question, untimed, answer))
    Path("again.jsonl").write_bytes(b"\n".join(map(as_bytes, records)))
    summary = orjson.loads(granulo("backtest", "again.jsonl", "--json").stdout)
    model = summary["models"]["ensemble"]
    assert (model["scored"], summary["late_labels"]["joined"]) == (399, 400)  # one was unanswered


def test_a_long_stretch_that_comes_again_ends_no_wait():
    driver = Driver(labels={"wait": "200s", "default": "ok"}).send(*map(asked, EVENTS))
    before = driver.waiting
    assert driver.send(*map(asked, EVENTS)).waiting == before


def test_it_does_not_undo_a_correction():
    driver = Driver().send(*map(wrong, EVENTS), *map(answer, EVENTS)).restart()
    before = driver.outcomes
    assert driver.send(*map(wrong, EVENTS)).outcomes == before
    assert before["corrected"] > 10
