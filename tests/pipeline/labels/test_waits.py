"""`labels.wait` and `labels.default`."""

import random

import numpy as np
import pytest
from pydantic import ValidationError

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.labels.join import MOST_ENDED
from granulo.pipeline.outputs.metrics.readings import ratios
from granulo.pipeline.settings import Labels
from tests.support.processing import (
    Driver,
    answer,
    as_bytes,
    labelled_late,
    payments,
    positives_late,
    question,
    two_classes,
)

HOUR, START = 3600, 1_800_000_000


def waiting_for(wait, **settings):
    return Driver(labels={"wait": wait, "default": "ok"}, **settings)


def at(times, first=0):
    return [{"id": i, "features": [i % 7], "ts": ts} for i, ts in enumerate(times, first)]


def minutes(start, end):
    return [START + 60 * minute for minute in range(start, end)]


def test_positives_alone_teach_exactly_what_all_labels_would_at_the_full_wait():
    events, chance = payments(4000), random.Random(0)
    events.insert(0, events[0] | {"id": "first", "label": "ok"})
    ours = waiting_for(300, entities=[])  # or their histories would have the labels sooner
    ours.send(*positives_late(events, lambda: chance.randint(0, 300)))
    full = Driver(entities=[]).send(*list(labelled_late(events, 300))[:-301])
    assert ours.chances()[400:] == pytest.approx(full.chances()[400:], abs=0.02)
    assert ours.score == pytest.approx(full.score, abs=2)
    rate = np.mean([event["label"] == "fraud" for event in events[1000:]])
    assert np.mean(ours.chances()[1000:]) == pytest.approx(rate, rel=0.15)


def test_a_label_is_neither_learned_nor_scored_before_its_events_wait_ends():
    events = payments(500)
    driver = waiting_for(1000).send(*positives_late(events, lambda: 1)).restart()
    assert (driver.score.scored, set(driver.chances())) == (0, {0})
    assert driver.outcomes["joined"] > 10


def test_labels_that_come_with_their_events_wait_too_even_with_no_id():
    events = [{"features": e["features"], "label": e["label"]} for e in payments(600)]
    sent = [e if e["label"] == "fraud" else {"features": e["features"]} for e in events]
    confusion = waiting_for(99).send(*sent).recent()
    assert confusion.actual()["fraud"] == sum(e["label"] == "fraud" for e in events[:500])
    assert confusion.total() == 500


def test_a_wait_in_time_follows_the_events_times():
    driver = waiting_for("1h").send(*at(minutes(0, 200))).restart()
    assert 60 <= driver.waiting <= 66
    assert driver.outcomes == {"defaulted": 200 - driver.waiting}


def test_times_that_are_out_of_order_hold_no_wait_up():
    driver, chance, day = Driver(model=["fmm"], labels={"wait": "30d"}), random.Random(0), 500
    for days in range(60):
        times = (days + n / day - chance.uniform(0, 0.5) for n in range(day))
        events = ({"ts": START + 24 * HOUR * time, "features": [1]} for time in times)
        driver.send(*(event | {"id": day * days + n} for n, event in enumerate(events)))
        assert days < 31 or driver.waiting / day == pytest.approx(30, abs=0.75)


def test_a_label_for_an_expired_event_does_not_correct_an_earlier_one_with_its_id():
    event = {"id": "c1", "features": [1]}
    driver = Driver(labels={"wait": 5}).send(event, {"id": "c1", "label": "ok"}, event)
    driver.send(*at(minutes(0, 9))).restart().send({"id": "c1", "label": "fraud"})
    assert driver.recent().actual() == {"ok": 1}


def test_without_times_it_follows_the_records_timestamps():
    driver = waiting_for("1h")
    events = enumerate(zip(map(question, two_classes(200)), minutes(0, 200), strict=True))
    driver.apply(Record(i, b"s", as_bytes(e), 1000 * t) for i, (e, t) in events)
    assert 60 <= driver.waiting <= 66


def test_a_replayed_event_with_no_time_does_not_take_the_present_for_it():
    driver = waiting_for("1d")
    events = at([None if i % 20 > 9 else time for i, time in enumerate(minutes(0, 200))])
    now = 1000 * (START + 1000 * HOUR)
    driver.apply(Record(i, b"s", as_bytes(e), now) for i, e in enumerate(events))
    assert driver.waiting == 200


@pytest.mark.parametrize("wild", [0, "9999-01-01", 4e9, -1e15])
@pytest.mark.parametrize("where", [[0], [100], [100, 101, 102, 103], range(0, 200, 5)])
def test_wild_times_end_no_wait_early_and_hold_none_up(wild, where):
    times = [wild if i in where else time for i, time in enumerate(minutes(0, 200))]
    driver = waiting_for("5h").send(*at(times))
    assert driver.waiting == 200
    assert driver.send(*at(minutes(200, 700), first=200)).waiting == pytest.approx(304, abs=4)


def test_a_run_of_wild_times_ends_no_wait():
    driver = waiting_for("30d").send(*at([START] * 5000), *at([4e9] * 6, first=5000))
    assert driver.send(*at([START] * 1000, first=6000)).outcomes == {}
    assert driver.send(*at([START + 31 * 24 * HOUR] * 100, first=7000)).waiting == 100


def test_the_first_events_after_a_long_pause_get_their_whole_wait():
    driver = waiting_for("1h").send(*at(minutes(0, 30) + minutes(5000, 5030)))
    assert (driver.waiting, driver.outcomes["defaulted"]) == (30, 30)


def test_waits_still_end_after_the_times_start_again():
    driver = waiting_for("1h").send(*at(minutes(9000, 9030) + minutes(0, 100)))
    assert 60 <= driver.waiting <= 66


def test_no_record_ends_more_than_a_bounded_number_of_waits():
    driver = waiting_for("1d").send(*at([START] * 3000))
    ended = [driver.send(event).score.scored for event in at([START + 25 * HOUR] * 20, first=3000)]
    assert (max(np.diff(ended)), ended[-1]) == (MOST_ENDED, 3000)


def test_a_label_after_the_default_corrects_it_and_one_that_agrees_is_a_duplicate():
    events = payments(20)
    driver = waiting_for(5).send(*map(question, events)).restart()
    driver.send({"id": 0, "label": "fraud"}, {"id": 1, "label": "ok"})
    assert driver.outcomes == {"defaulted": 14, "corrected": 1, "duplicate": 1}
    assert driver.recent().actual() == {"ok": 13, "fraud": 1}


def test_the_latest_label_within_the_wait_is_the_one_learned():
    first, *rest = map(question, payments(20))
    driver = waiting_for(5).send(first).restart().send({"id": 0, "label": "fraud"}).restart()
    driver.send(*[{"id": 0, "label": "refund"}] * 2).restart().send(*rest)
    assert driver.recent().actual() == {"ok": 13, "refund": 1}
    assert driver.outcomes == {"joined": 1, "corrected": 1, "duplicate": 1, "defaulted": 13}


def test_an_id_that_is_used_again_ends_the_earlier_wait():
    event = {"id": 1, "features": [1]}
    driver = waiting_for(50).send(event, {"id": 1, "label": "fraud"}, event, event)
    assert (driver.recent().actual(), driver.waiting) == ({"fraud": 1, "ok": 1}, 1)


def test_with_no_default_labels_are_learned_at_once_and_the_rest_expire():
    events = two_classes(100)
    driver = Driver(labels={"wait": 10}).send(*map(question, events), answer(events[-1]))
    assert driver.outcomes == {"expired": 89, "joined": 1}
    assert driver.score.scored == 1


def test_with_no_wait_the_default_comes_when_an_event_would_give_way():
    driver = Driver(labels={"default": 0}, budgets={"waiting_events": 30})
    driver.send(*map(question, two_classes(100)))
    assert (driver.outcomes, list(driver.stream.classes)) == ({"defaulted": 70}, ["0"])
    assert ratios(driver.stream)["sampled_ratio",] == 1


def test_events_that_waited_before_the_setting_was_given_get_the_default_too():
    driver = Driver().send(*at(minutes(0, 100))).restart(labels={"wait": "1h", "default": "ok"})
    assert driver.send(*at(minutes(100, 200), first=100)).outcomes["defaulted"] > 130


def test_taking_the_wait_away_is_refused_while_events_hold_labels():
    driver = waiting_for(50).send(*payments(10))
    with pytest.raises(PipelineError, match="10 events that hold a label"):
        driver.restart(labels={})
    driver.restart(labels={"wait": 5}).send(*map(question, payments(30)[10:]))
    assert driver.score.scored == 10


@pytest.mark.parametrize(
    ("text", "span"), [("30d", (2_592_000, True)), ("1.5h", (5400, True)), (70, (70, False))]
)
def test_a_wait_is_a_time_or_a_number_of_events(text, span):
    assert Labels(wait=text).wait == span


@pytest.mark.parametrize("text", ["0", "0d", "-5", "30 days", "1.5", True, "1e400"])
def test_any_other_wait_is_refused(text):
    with pytest.raises(ValidationError, match=r"more than 0|a time such as"):
        Labels(wait=text)
