"""The events that wait: what is kept of them, and what storing that costs."""

import gc
import random
import weakref
from collections import Counter

import pytest

from granulo.pipeline.labels.store import WAITING
from tests.support.processing import Driver

EVENTS = 6_000


def event(number, features=20, event_id=None):
    chance = random.Random(number)
    return {
        "id": event_id or f"id-{number}",
        "features": [chance.random() for _ in range(features)],
    }


def labels(numbers):
    return ({"id": f"id-{number}", "label": "a"} for number in numbers)


def small(**settings):
    return Driver(model=["fmm"], models={"fmm": {"budget": 2}}, **settings)


@pytest.fixture
def filled():
    return small(budgets={"correctable_bytes": 1}).send(*map(event, range(EVENTS)))


def sizes(parts, kind):
    return [len(part) for (_, name), part in parts.items() if part and name.startswith(kind)]


@pytest.mark.parametrize("seed", range(3))
def test_they_are_an_ordered_dict_through_checkpoints_and_restarts(seed):
    chance, driver = random.Random(seed), small(labels={"wait": 1500})
    expected, outcomes, number = {}, Counter(), 0
    for turn in range(40):
        sent = []
        for _ in range(chance.choice([1, 50, 600])):
            if chance.random() < (0.9 if turn // 10 % 2 == 0 else 0.2) or not expected:
                number, event_id = number + 1, f"id-{chance.randrange(3000)}"
                sent.append(event(number, chance.choice([0, 3, 30]), event_id))
                while expected and next(iter(expected.values()))[0] < number - 1500:
                    del expected[next(iter(expected))]
                    outcomes["expired"] += 1
                outcomes["expired"] += bool(expected.pop(event_id, None))
                expected[event_id] = number, sent[-1]["features"]
            else:
                sent.append({"id": chance.choice(list(expected)), "label": "a"})
                outcomes["joined"] += bool(expected.pop(sent[-1]["id"]))
        chance.choice([driver.send(*sent).snapshot, driver.restart])()
    store = driver.restart().stream.join.store
    heads, cells, _ = store.events.of(store.slots(WAITING))
    values = [value for _, features in expected.values() for value in features]
    assert heads["number"].tolist() == [number for number, _ in expected.values()]
    assert (cells["value"].tolist(), driver.outcomes) == (values, outcomes)
    assert driver.stream.waiting_bytes == store.room.used == 8 * len(values) + 100 * len(expected)


def test_labels_that_join_do_not_rewrite_their_neighbours(filled):
    whole = sum(sizes(filled.snapshot(), "events"))
    assert whole > EVENTS * 160
    changes = filled.send(*labels(random.Random(0).sample(range(EVENTS), EVENTS // 10)))
    assert sum(sizes(changes.processor.take_changes(), "events")) < whole / 20


def test_a_few_events_that_never_get_a_label_do_not_hold_the_room_of_the_rest(filled):
    each = sum(sizes(filled.snapshot(), "events")) / EVENTS
    filled.send(*labels(number for number in range(EVENTS) if number % 100))
    assert sum(sizes(filled.snapshot(), "events")) < (60 + 1000) * each / 0.6


def test_a_slow_stream_does_not_leave_a_segment_for_each_checkpoint():
    driver = small()
    for number in range(300):
        parts = driver.send(event(number)).snapshot()
    assert len(sizes(parts, "events")) <= 4


def test_a_quiet_stream_does_not_keep_its_last_records():
    driver = small().send(event(0))
    data = weakref.ref(driver.outputs.batches[0].values.table.items)
    driver.send(event(1), key=b"other")
    gc.collect()
    assert data() is None
