"""Many streams are stored as their events, and come back the same."""

import random
from itertools import islice

import pytest

from granulo.pipeline.commands.history import History
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.storage.activity import Activity
from granulo.pipeline.storage.checkpoints import Checkpoint, Parts, load_checkpoint
from granulo.pipeline.storage.journal import StoredJournal, is_journal
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.worker import storing
from granulo.pipeline.worker.rollout import Adopted
from harness.faults.traffic import stream_values
from tests.support.processing import Driver, as_bytes, payments, question, two_classes

LABELS = {"labels": {"wait": "200s", "default": "a"}}
ODD_VALUES = [[0.5, 1], {"category": "7"}, {"a": 1}, True, None, 2**63, "é\n", 1, 1.0]


def fleet(streams, events):
    return [(b"s%d" % (n % streams), event) for n, event in enumerate(two_classes(events))]


def segments(driver):
    return list(filter(is_journal, driver.snapshot()))


def mixed_records(chance, count):
    streams = {b"s%d" % n: stream_values(chance, ODD_VALUES, wait=200) for n in range(5)}
    for offset, key in enumerate(chance.choices(list(streams), [8, 4, 2, 1, 1], k=count)):
        if chance.random() < 0.002:
            command = chance.choice([Command.RESET, Command.PAUSE, Command.RESUME])
            yield Record(offset, key, b"{}", offset, command.headers)
        else:
            yield Record(offset, key, next(streams[key]), offset)


@pytest.mark.parametrize(
    "settings",
    [
        LABELS,
        {"limits": {"partition_bytes": 600_000}},  # streams compete for room
        {"fields": {"id": "id", "label": "label", "features": ["features"]}, "model": ["egnn"]},
    ],
)
def test_checkpoints_snapshots_and_restarts_at_any_point_change_nothing(settings):
    chance = random.Random(0)
    records = list(mixed_records(chance, 5000))
    unbroken, driver = Driver(**settings).apply(records), Driver(keeps_journal=True, **settings)
    remaining, restarts = iter(records), 0
    while batch := list(islice(remaining, chance.choice([1, 30, 300]))):
        own = driver.apply(batch).processor.changes
        if own.behind and chance.random() < 0.4:
            driver.stored |= own.take_snapshot(chance.choice(list(own.behind.values())))
        if chance.random() < 0.6 and segments(driver) and chance.random() < 0.4:
            driver.restart()
            restarts += 1
    assert restarts > 2
    assert driver.restart().state() == unbroken.state()
    for topic in ("predictions", "alerts", "dead_letters"):
        ours, theirs = ({str(one) for one in getattr(d, topic)} for d in (driver, unbroken))
        assert ours == theirs


@pytest.mark.parametrize(
    "field",
    [
        *(b'"incumbent": %s' % answer for answer in (b"{}", b"[]", b'"b"', b'{"b": 0.25}')),
        *(b'"ts": %s' % time for time in (b"NaN", b"1e999", b"1" + b"0" * 400, b'"2026-03-01"')),
    ],
    ids=lambda field: field[:24].decode(),
)
def test_any_answer_or_time_comes_back(field):
    event = b'{"id": 18446744073709551615, "features": {"x": 1%s}, %s}' % (b"0" * 25, field)
    driver = Driver(keeps_journal=True, limits={"magnitude": 1e30})
    driver.send_keyed([(b"s", event), (b"t", event)])
    before = driver.state()
    assert segments(driver)
    assert driver.restart().state() == before


@pytest.mark.parametrize("fields", [{"ignore": ["card", "buyer.name", "tags.2"]}, None])
def test_it_holds_no_value_that_is_left_out(fields):
    def event(number):
        buyer = {"name": {"first": "secret"}, "town": "Springfield"}
        own = {"id": number, "card": ["secret"], "buyer": buyer, "tags": ["new", "secret"]}
        return own if fields else own | {"features": {"town": "Springfield"}}

    driver = Driver(keeps_journal=True, fields=fields)
    driver.send(*map(event, range(3)), {"id": 1, "label": "a", "card": "secret"})
    (tail,) = StoredJournal(driver.snapshot()).tails.values()
    assert (tail.entries.count(b"Springfield"), tail.entries.count(b"secret")) == (3, 0)
    assert driver.state() == driver.restart().state()


def test_waiting_events_that_gave_way_to_another_streams_stay_gone():
    driver = Driver(keeps_journal=True, model=["egnn"], limits={"partition_bytes": 300_000})
    questions = [(key, question(event)) for key, event in fleet(2, 4000)]
    for start in range(0, len(questions), 50):
        driver.send_keyed(questions[start : start + 50]).snapshot()
    before = driver.state()
    assert driver.processor.changes.behind.keys() == before.keys()
    assert all(stream.outcomes["expired"] for stream in driver.processor.streams.values())
    assert segments(driver)
    assert driver.restart().state() == before


def test_a_grown_stream_writes_little_more_than_its_events_until_they_outweigh_it():
    events = payments(9000, merchants=20_000)
    driver, sizes = Driver(keeps_journal=True).send(*events[:5000]), []
    whole = len(driver.snapshot()["s", "main"])
    for start in range(5000, 9000, 100):
        if (own := driver.send(*events[start : start + 100]).processor.changes).is_outweighed:
            driver.stored |= own.take_snapshot(driver.stream)
            sizes.append(None)
        driver.stored |= (changed := driver.processor.take_changes())
        sizes.append(sum(len(part or b"") for part in changed.values()))
    assert 1 <= sizes.count(None) <= 5
    assert max(filter(None, sizes[1:])) < whole / 20
    before = driver.state()
    driver.stored = {name: part for name, part in driver.stored.items() if part}
    assert driver.restart().state() == before


def test_a_busy_stream_makes_no_entries_until_it_calms_down():
    driver, events = Driver(keeps_journal=True, model=["egnn"]), two_classes(3000)
    for _ in range(3):
        assert not segments(driver.send(*events))
        assert not driver.processor.changes.wants_entries(driver.stream)
    assert not segments(driver.send(events[0]))
    assert segments(driver.send(events[1]))


def test_a_quiet_stream_does_not_keep_anothers_segments_for_ever():
    driver = Driver(keeps_journal=True).send(*two_classes(1), key=b"quiet")
    own, most = driver.processor.changes, 0
    for event in two_classes(200):
        while own.is_outweighed:
            driver.stored |= own.take_snapshot(next(iter(own.behind.values())))
        most = max(most, len(segments(driver.send(event))))
    assert ("quiet", "main") in driver.stored
    assert 1 < most < 20


def test_a_segment_goes_when_all_its_streams_have_snapshots():
    driver = Driver(keeps_journal=True).send_keyed(fleet(20, 100))
    (first,) = segments(driver)
    own = driver.processor.changes
    for stream in list(own.behind.values()):
        assert first in driver.stored
        driver.stored |= own.take_snapshot(stream)
    (second,) = segments(driver.send_keyed(fleet(20, 100)))
    assert second != first


def test_new_settings_apply_only_to_what_comes_after_the_journal():
    same = LABELS | {"decision": {"class": "a"}}
    journaled, whole = (Driver(keeps, model=["egnn"], **same) for keeps in (True, False))
    for driver in (journaled, whole):
        driver.send_keyed(fleet(20, 200)).restart(model=["egnn", "fmm"], **same)
    assert not segments(journaled)
    assert journaled.restart().state() == whole.state()


def test_a_fleet_writes_in_proportion_to_its_input(monkeypatch):
    for name in ("TIME_SHARE", "MOST_SAVED_SECONDS"):
        monkeypatch.setattr(storing, name, 1e9)
    driver, table, written, events = Driver(keeps_journal=True), {}, 0, fleet(10, 8000)
    writer = CheckpointWriter(0, "x", table, Checkpoint(0, "topic", Parts({})))
    storage = storing.Storage(
        driver.processor, writer, History(0, {}, 0, 1), Activity({}), Adopted("", b"", []), 0
    )
    for start in range(0, len(events), 250):
        driver.send_keyed(events[start : start + 250])
        storage.add_credit(partitions=1)
        while storage.is_snapshot_due(is_idle=False):
            storage.take_snapshot()
        plan = storage.plan()
        for writes in writer.plan(plan.parts, plan.offset):
            table = {key: value for key, value in (table | writes).items() if value}
            written += sum(len(value or b"") for value in writes.values())
    assert written < 5 * sum(len(as_bytes(event)) for _, event in events)
    parts = load_checkpoint(table).parts
    assert ("s0", "main") in parts
    (restored := Driver()).processor.restore(parts)
    assert restored.state() == driver.state()


@pytest.mark.parametrize("wait", ["99999d", "999999999w", "0.0000001s", "1.5h", 200, 10**15 - 1])
def test_any_wait_can_be_read_back_for_a_change_of_settings(wait):
    driver = Driver(keeps_journal=True, labels={"wait": wait}).send_keyed(fleet(20, 200))
    assert segments(driver)
    driver.restart(labels={"wait": "1h"}).send(two_classes(1)[0], key=b"s19")
    assert driver.predictions[-1]["prediction"] is not None
