"""Records that teach no model raise an alert that says why."""

import pytest

from tests.support.processing import Driver, answer, payments, question

EVENTS = payments(2500)
FMM = {"model": ["fmm"], "models": {"fmm": {"budget": 4}}}


def told(driver):
    return [(a["problem"], a["message"]) for a in driver.alerts if a["type"] == "data_quality"]


def test_labels_keyed_by_their_events_id_are_named_and_take_no_streams_place():
    driver = Driver(limits={"partition_streams": 2})
    for part in (EVENTS[:50], EVENTS[50:500]):
        keyed = [((b"s", question(e)), (b"%d" % e["id"], answer(e))) for e in part]
        driver.send_keyed([record for pair in keyed for record in pair]).restart()
    ((problem, message),) = told(driver)
    assert (problem, "The key is the event's id" in message) == ("no_labels", True)
    assert driver.send(EVENTS[0], key=b"real").dead_letters == []


def test_labels_that_come_before_their_streams_first_event_still_count():
    driver = Driver().send(*map(answer, EVENTS[:50])).restart().send(*map(question, EVENTS[:50]))
    assert (driver.score.scored, told(driver)) == (50, [])


@pytest.mark.parametrize(("prefix", "streams"), [(b"", 100), (b"order-", 2000)])
def test_a_key_for_each_event_is_named(prefix, streams):
    driver = Driver(**FMM).send_keyed([(prefix + b"%d" % e["id"], e) for e in EVENTS[:2100]])
    ((problem, message),) = told(driver)
    assert problem == "keys"
    assert f"has {streams:,} streams" in message
    assert "stream_per" in message


def test_a_fleet_is_no_problem():
    keyed = [(b"m%d" % (event["id"] % 500), event) for event in EVENTS]
    assert told(Driver(**FMM).send_keyed(keyed)) == []


def test_labels_that_name_no_stream_and_never_find_their_event_are_reported():
    driver = Driver(fields={"stream": "shop"})
    driver.send(*({"id": e["id"], "shop": "a", **e["features"]} for e in EVENTS[:200]))
    driver.send(*({"id": f"x{e['id']}", "label": e["label"]} for e in EVENTS))
    ((problem, message),) = told(driver)
    assert (problem, "same id" in message) == ("no_labels", True)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda event: b"<event/>", "JSON"),
        (lambda event: event | {"label": "other"}, "limits.classes"),
        (lambda event: event | {"features": {"amount": 1e40}}, "limits.magnitude"),
    ],
)
def test_a_stream_whose_records_are_all_refused_says_so_each_time(spoil, reason):
    driver = Driver(limits={"classes": 2})
    for _ in range(2):
        driver.send(*EVENTS[:200], *map(spoil, EVENTS[200:250])).restart()
        driver.send(*map(spoil, EVENTS[250:600]))
    assert [(problem, reason in message) for problem, message in told(driver)] == [
        ("refused", True)
    ] * 2


def test_bad_records_among_good_ones_are_no_problem():
    driver = Driver().send(*(record for event in EVENTS[:600] for record in (event, b"{")))
    assert (len(driver.dead_letters), told(driver)) == (600, [])
