"""More waiting events than there is room for."""

import random
from collections import defaultdict

import numpy as np
import pytest

from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.outputs.metrics.readings import counters, ratios
from tests.support.processing import Driver, labelled_late, payments, positives_late, two_classes

ROOM = 500


def joined(delay_of, events=40_000):
    """For each event, whether it met its label: NaN if it had none in time."""
    due, records, met = defaultdict(list), [], np.full(events, np.nan)
    for number in range(1, events):
        records.append(b'{"id": %d, "features": []}' % number)
        if (delay := delay_of(number)) is not None:
            due[number + delay].append(number)
        for earlier in due.pop(number, []):
            records.append(b'{"id": %d, "label": "a"}' % earlier)
            met[earlier] = 0
    driver = Driver(model=["fmm"], budgets={"waiting_events": ROOM})
    for start in range(0, len(records), 5000):
        own = enumerate(records[start : start + 5000], start)
        outputs = driver.processor.process(Records.of(Record(at, b"s", value) for at, value in own))
        for batch in outputs.batches:
            met[batch.result.numbers[batch.result.is_repeat]] = 1
        assert driver.waiting <= ROOM
    return met


def test_nearly_as_many_join_as_there_is_room_for_and_evenly():
    met = joined(lambda _: 4 * ROOM)[:36_000]
    assert 0.24 < np.nanmean(met) <= 0.25
    assert np.nanmean(met.reshape(-1, 200), axis=1) == pytest.approx(0.245, abs=0.04)
    assert np.nanmean(met.reshape(-1, 24), axis=0) == pytest.approx(0.245, abs=0.02)


def test_the_chance_to_join_does_not_depend_on_the_delay():
    met = joined(lambda number: 8 * ROOM if number % 2 else 5)[10_000:]
    assert np.nanmean(met[1::2]) == pytest.approx(np.nanmean(met[::2]), rel=0.1)


def test_labels_that_come_in_batches_favour_no_time_of_day():
    day = 4 * ROOM
    met = joined(lambda number: day - number % day)[day:-day].reshape(-1, 4, ROOM)
    assert met.mean(axis=(0, 2)) == pytest.approx(0.25, abs=0.02)


def test_events_that_never_get_a_label_make_way_and_thin_nothing():
    chance = random.Random(0)
    met = joined(lambda _: chance.randrange(100) if chance.random() < 0.05 else None)
    assert np.nanmean(met[1000:]) > 0.995


@pytest.mark.parametrize(
    ("before", "after", "share"), [(None, 50, 1), (50, 4 * ROOM, 0.25), (20 * ROOM, 50, 1)]
)
def test_it_follows_a_change_in_the_delay(before, after, share):
    met = joined(lambda number: before if number < 15_000 else after)
    assert np.nanmean(met[32_000:]) > 0.93 * share


def test_the_model_still_learns_and_the_metrics_say_how_much():
    events = two_classes(3000)
    driver = Driver(budgets={"waiting_events": 100}).send(*list(labelled_late(events, 400))[:-400])
    assert driver.recent().accuracy() > 0.8
    assert ratios(driver.stream)["sampled_ratio",] == pytest.approx(0.25, abs=0.02)
    assert counters(driver.stream)["thinned_events",] == driver.outcomes["expired"] > 2000
    assert driver.problems == []


def test_with_a_default_the_sample_has_the_true_rate():
    events, chance = payments(12_000), random.Random(0)
    driver = Driver(labels={"wait": 1000, "default": "ok"}, budgets={"waiting_events": 250})
    driver.send(*positives_late(events, lambda: chance.randrange(1000)))
    rate = np.mean([event["label"] == "fraud" for event in events])
    assert np.mean(driver.chances()[4000:]) == pytest.approx(rate, rel=0.2)
    assert driver.score.scored == pytest.approx(11_000 / 4, rel=0.05)
