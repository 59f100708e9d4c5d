"""Under `fields`, a label's record may have more in it than an id."""

import random

import pytest

from tests.support.processing import Driver, two_classes

EVENTS = two_classes(300)
FIELDS = {"id": "order", "label": "outcome"}


def order(event, **more):
    return {"order": event["id"], **event["features"], **more}


def outcome(event, **more):
    return {"order": event["id"], "outcome": event["label"], **more}


@pytest.mark.parametrize(
    "extra", [{"reviewer": "desk"}, {"x": 3}, {"x": None, "y": None, "by": "a", "at": 1, "n": 2}]
)
def test_extra_fields_change_nothing_whether_the_event_is_known_or_not(extra):
    def run(**more):
        pairs = zip(EVENTS[100:], EVENTS, strict=False)
        records = [r for new, old in pairs for r in (order(new), outcome(old, **more))]
        return Driver(fields=FIELDS).send(*records[:9]).restart().send(*records[9:])

    driver = run(**extra)
    assert (driver.stream.events, driver.columns) == (200, [("x", None), ("y", None)])
    assert driver.state() == run().state()


def test_a_label_with_an_extra_field_may_come_before_its_event():
    first, second = EVENTS[:2]
    driver = Driver(fields=FIELDS).send(order(first), outcome(second, by="desk"), order(second))
    assert (driver.stream.events, driver.outcomes) == (2, {"joined": 1})


@pytest.mark.parametrize("labels", [{}, {"wait": 50, "default": "a"}])
def test_an_extra_field_may_be_in_a_correction_for_an_event_that_came_with_its_label(labels):
    driver = Driver(fields=FIELDS, labels=labels)
    driver.send(*(order(event, outcome=event["label"]) for event in EVENTS))
    driver.send(*(outcome(EVENTS[n], by="desk") | {"outcome": "c"} for n in (0, -1)))
    assert (driver.stream.events, driver.outcomes) == (300, {"corrected": 2})


def test_whole_events_with_labels_stay_events_though_they_have_gaps_or_share_an_id():
    whole = [order(event, outcome=event["label"]) for event in EVENTS[1:9]]
    driver = Driver(fields=FIELDS).send(order(EVENTS[0]), *whole, whole[0], whole[1] | {"x": None})
    assert (driver.stream.events, driver.score.scored) == (11, 10)


def test_sparse_events_with_labels_stay_events():
    chance, records = random.Random(0), []
    for number in range(200):
        words = {f"w{word}": 1 for word in chance.sample(range(100), 5)}
        records.append({"order": number, **words} | ({"outcome": "a"} if number > 50 else {}))
    assert Driver(fields=FIELDS).send(*records).stream.events == 200
