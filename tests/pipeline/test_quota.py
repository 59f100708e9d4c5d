"""A partition whose state has reached `limits.partition_bytes`."""

import pytest

from tests.support.processing import Driver, answer, question, two_classes

EVENTS = two_classes(2000)
KEYS = [b"s", *(b"s%d" % number for number in range(4))]


@pytest.fixture
def model_bytes():
    return sum(Driver().send(*EVENTS[:9]).stream.charge())


def to_all(events):
    return [(key, event) for event in events for key in KEYS]


def test_waiting_events_give_way_and_the_first_labels_still_join(model_bytes):
    driver = Driver(limits={"partition_bytes": 5 * model_bytes + 100_000})
    driver.send_keyed(to_all(map(question, EVENTS[:600]))).restart()
    kept = driver.waiting
    assert 200 < kept < 300
    driver.send_keyed(to_all(map(answer, EVENTS[:600][::-1])))
    assert driver.dead_letters == []
    assert kept / 2 <= driver.outcomes["joined"] <= kept  # the new classes took some room


def test_a_busy_stream_does_not_push_out_a_quiet_ones_events(model_bytes):
    driver = Driver(limits={"partition_bytes": 2 * model_bytes + 50_000})
    driver.send(*map(question, EVENTS[:10])).send(*map(question, EVENTS), key=b"busy")
    assert driver.waiting == 10
    assert driver.processor.streams["busy"].waiting < 650


def test_when_models_fill_it_new_streams_are_refused_but_labels_of_new_classes_join(model_bytes):
    driver = Driver(limits={"partition_bytes": model_bytes})
    driver.send(*map(question, EVENTS[:20])).send(EVENTS[0], key=b"other")
    driver.send(*({"id": e["id"], "label": e["id"]} for e in EVENTS[:20]))
    assert [letter["offset"] for letter in driver.dead_letters] == [20]
    assert (len(driver.stream.classes), list(driver.processor.streams)) == (20, ["s"])


def test_a_reset_gives_a_streams_room_back(model_bytes):
    driver = Driver(limits={"partition_bytes": model_bytes + 20_000})
    driver.send(*map(question, EVENTS[:150])).reset().send(*map(question, EVENTS[:150]), key=b"t")
    assert (driver.dead_letters, driver.processor.streams["t"].waiting) == ([], 150)


def test_past_events_stop_growing_when_room_is_short_and_leave_it_to_new_streams(model_bytes):
    driver = Driver(limits={"partition_bytes": 3 * model_bytes}).send(*two_classes(8000))
    assert 256 < driver.stream.horizon < 8000 < Driver().send(*two_classes(8200)).stream.horizon
    assert driver.restart().send(EVENTS[0], key=b"new").dead_letters == []
    assert driver.score.accuracy > 0.99


def test_a_time_is_never_the_reason_for_a_refusal(model_bytes):
    driver = Driver(limits={"partition_bytes": model_bytes}).send(
        *EVENTS[:9], EVENTS[9] | {"ts": 5}
    )
    assert (driver.dead_letters, driver.derived) == ([], ["ts.hour", "ts.weekday"])
