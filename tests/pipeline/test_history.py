"""Which versions are kept, on dicts in place of the topics."""

from itertools import pairwise

from granulo.pipeline.commands import history as module
from granulo.pipeline.commands.history import History, thinned
from granulo.pipeline.commands.messages import pack
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.storage.versions import Version, read_versions
from tests.support.processing import Driver, two_classes

EVENTS, DAY = two_classes(600), 86_400


class Keeper:
    def __init__(self, most=3):
        self.driver, self.most, self.parts, self.topic = Driver(model=["egnn"]), most, {}, {}
        self.history = History(0, {}, most, days=30)

    def step(self, now, events=None, written=0):
        driver = self.driver.reset() if events is None else self.driver.send(*events)
        self.history.note([driver.outputs], driver.processor.streams, now)
        self.history.add_credit({"s": written})
        return self

    def checkpoint(self, now):
        plan = self.history.plan(self.driver.processor.streams, now)
        self.topic = {k: v for k, v in (self.topic | plan.contents | plan.deletions).items() if v}
        self.parts = {name: part for name, part in (self.parts | plan.parts).items() if part}
        self.history = History(0, self.parts, self.most, days=30) if now % 2 else self.history
        versions = read_versions(self.parts["s", "versions"]) if self.parts else []
        assert set(self.topic) == {key for version in versions for key in version.keys(0, "s")}
        return versions


def test_versions_come_with_labels_and_with_time_and_are_bounded():
    keeper = Keeper()
    assert keeper.step(0, EVENTS[:400]).checkpoint(0) == []
    (first,) = keeper.step(2, EVENTS[400:]).checkpoint(3)
    assert (first.events, first.standing.accuracy > 0.9) == (600, True)
    assert list(keeper.topic.values()) == [pack(saved_model(keeper.driver.stream))]
    assert keeper.step(4, EVENTS[:1]).checkpoint(5) == [first]
    for hour in range(1, 9):
        kept = keeper.step(3600 * hour, EVENTS[:1]).checkpoint(3601 * hour)
    assert (len(kept), kept[0], kept[-1].number) == (3, first, 9)


def test_a_reset_streams_versions_stay_until_they_expire():
    keeper = Keeper().step(0, EVENTS[:100]).step(1)
    assert [(v.before, v.events) for v in keeper.checkpoint(1)] == [("reset", 100)]
    assert not keeper.history.has_expired(29 * DAY)
    assert keeper.history.has_expired(31 * DAY)
    assert keeper.checkpoint(31 * DAY) == []
    assert not keeper.history.has_expired(99 * DAY)


def test_versions_are_paid_for_by_the_changelogs_writes(monkeypatch):
    monkeypatch.setattr(module, "ALLOWANCE_BYTES", 0)
    keeper, written = Keeper(most=100).step(0, EVENTS), 30_000
    for hour in range(1, 61):
        kept = keeper.step(3600 * hour, EVENTS[:1], written).checkpoint(3600 * hour)
    assert 0.1 < sum(version.size for version in kept) / (60 * written) < 0.15


def test_a_stream_that_writes_no_snapshot_still_gets_its_versions(monkeypatch):
    monkeypatch.setattr(module, "ALLOWANCE_BYTES", 1)
    keeper = Keeper(most=100).step(0, EVENTS)
    for hour in range(1, 6):
        kept = keeper.step(3600 * hour, EVENTS[:1]).checkpoint(3600 * hour)
    assert len(kept) == 6


def test_a_fleet_that_is_due_at_once_takes_turns():
    driver, history, names = Driver(model=["egnn"]), History(0, {}, 3, days=30), range(40)
    for now in (0, 3600):
        driver.send_keyed([(b"%d" % name, event) for name in names for event in EVENTS[:3]])
        history.note([driver.outputs], driver.processor.streams, now)
    turns = [history.plan(driver.processor.streams, 3600).parts for _ in range(3)]
    assert max(map(len, turns)) < 20
    assert sorted(int(name) for parts in turns for name, _ in parts) == list(names)


def test_none_are_kept_where_it_is_turned_off():
    assert Keeper(most=0).step(0, EVENTS).step(1).checkpoint(2) == []


def test_the_intervals_widen_and_an_undo_stays():
    kept = []
    for now in range(0, 20 * DAY, 600):
        before = "reset" if now == DAY + 600 else None
        kept = thinned([*kept, Version(now, now, now, before, 0, None, 0, 0, 0)], 8, now)
        ages = [now - version.kept_at for version in kept]
        assert all(older <= 30 * max(newer, 600) for older, newer in pairwise(ages))
    assert (len(kept), kept[0].number, kept[1].before) == (8, 0, "reset")
