"""The store of waiting events: what it holds, and what that costs."""

import random
import tracemalloc

import pytest
from msgspec.structs import replace

from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.labels.waiting import WaitingEvents
from granulo.pipeline.quota import Quota

ANSWERS = bytes(14)  # of one model and the baselines


def event(number, features=20):
    return Waiting(number, 1000 * number, random.Random(number).randbytes(8 * features), ANSWERS)


def filled(count):
    store = WaitingEvents(Quota(0))
    for number in range(count):
        store.add(f"id-{number}", event(number))
    return store


def written(store):
    live, segments = store.take_changes()
    return sum(len(data or b"") for data in (*live.values(), *segments.values()))


@pytest.mark.parametrize("seed", range(4))
def test_it_behaves_as_an_ordered_dict_through_packing_and_restarts(seed):
    chance, quota = random.Random(seed), Quota(0)
    store, expected, stored = WaitingEvents(quota), {}, {}
    for number in range(20_000):
        is_filling = number // 4000 % 2 == 0
        event_id, luck = str(chance.randrange(5000)), chance.random()
        if luck < (0.8 if is_filling else 0.1):
            new = event(number, chance.choice([0, 3, 30]))
            assert store.add(event_id, new) == expected.pop(event_id, None)
            expected[event_id] = new
        elif luck < 0.85 and event_id in expected:
            store.set_label(event_id, number % 7)
            expected[event_id] = replace(expected[event_id], label=number % 7)
        elif luck < 0.95:
            assert store.get(event_id) == expected.get(event_id)
            assert store.pop(event_id) == expected.pop(event_id, None)
        elif luck < 0.99 and expected:
            oldest = expected.pop(next(iter(expected)))
            assert store.pop_oldest(up_to=oldest.number - 1) is None
            assert store.pop_oldest(up_to=oldest.number)[1] == oldest
        elif luck < 0.991:
            assert store.numbers().tolist() == [e.number for e in expected.values()]
            store.drop(store.numbers() % 31 == number % 31)
            expected = {i: e for i, e in expected.items() if e.number % 31 != number % 31}
        elif luck < 0.998:
            store.pack()
        else:
            live, changes = store.take_changes()
            stored = {key: data for key, data in (stored | changes).items() if data}
            assert sorted(stored) == store.part_names
            if chance.random() < 0.5:
                store = WaitingEvents(quota := Quota(0))
                store.restore(live, stored)
    assert list(store) == list(expected.values())
    assert quota.waiting_bytes == store.size == sum(len(e.row) + 100 for e in expected.values())


def test_an_event_of_twenty_features_waits_in_300_bytes_with_its_stored_copy():
    filled(200).take_changes()  # so that the compiler's memory is not counted
    tracemalloc.start()
    store = filled(20_000)
    stored = store.take_changes()
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert stored[1]
    assert size / 20_000 < 300


def test_labels_that_join_do_not_rewrite_their_neighbours():
    store = filled(20_000)
    assert written(store) > 20_000 * 160
    for number in random.Random(0).sample(range(20_000), 2_000):
        store.pop(f"id-{number}")
    assert written(store) < 20_000 / 7  # a bit for each


def test_a_few_events_that_never_get_a_label_do_not_hold_the_room_of_the_rest():
    store = filled(20_000)
    store.take_changes()
    for number in range(20_000):
        if number % 100:
            store.pop(f"id-{number}")
    live, changes = store.take_changes()
    assert len(live) == 1
    assert sum(len(data or b"") for data in changes.values()) < 200 * 300


def test_a_slow_stream_does_not_leave_a_segment_for_each_checkpoint():
    store = filled(0)
    for number in range(500):
        store.add(str(number), event(number))
        live, _ = store.take_changes()
    assert len(live) <= 4
