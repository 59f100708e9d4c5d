"""A reader that follows a partition's checkpoints, which are handed to it with no broker."""

import random
from itertools import islice

import pytest

from granulo.pipeline.storage.checkpoints import Checkpoint, Parts, load_checkpoint
from granulo.pipeline.storage.replica import Replica
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.serving.served_models import ServedModels
from harness.contents import contents
from tests.pipeline.storage.test_journal import LABELS, mixed_records
from tests.support.processing import Driver, two_classes
from tests.support.samples import SAMPLES, read_sample


def take_over(replica):
    start = load_checkpoint(replica.table) or Checkpoint(0, "topic", Parts({}))
    return CheckpointWriter(0, "x", replica.table, start)


def write(writer, driver, replica):
    for writes in writer.plan(driver.processor.take_changes(), driver.processor.offset):
        for key, value in writes.items():
            replica.add(key, value, 0)


def checkpoints(chance, driver, replica):
    """Yields after some of them, since a follower may find that several have come."""
    records = iter(list(mixed_records(chance, 2500)))
    writer = take_over(replica)
    while batch := list(islice(records, chance.choice([1, 20, 60]))):
        own = driver.apply(batch).processor.changes
        for stream in list(own.behind.values())[: chance.choice([0, 0, 0, 0, 1, 5])]:
            writer.stage(own.take_snapshot(stream))
        write(writer, driver, replica)
        if chance.random() < 0.1:
            writer = take_over(replica)
        if chance.random() < 0.6:
            assert replica.refresh()
            yield replica.streams()


def test_a_follower_that_applies_only_new_entries_has_the_workers_state():
    driver, followed, caught_up = Driver(keeps_journal=True, **LABELS), {}, 0
    for streams in checkpoints(random.Random(0), driver, Replica(0)):
        for name, stored in streams.items():
            if name in followed and stored.catch_up(*followed[name]):
                followed[name], caught_up = (followed[name][0], stored), caught_up + 1
            else:
                followed[name] = stored.load(), stored
        assert {name: contents(followed[name][0]) for name in streams} == driver.state()
    assert caught_up > 20


def test_the_served_models_are_those_of_the_last_checkpoint():
    driver = Driver(keeps_journal=True, model=["egnn"], **LABELS)
    models = ServedModels(Driver().settings)
    for streams in checkpoints(random.Random(1), driver, Replica(0)):
        models.update(streams)
        served = {name: saved_model(models.load(name).previewer.stream) for name in models.versions}
        assert served == {name: saved_model(s) for name, s in driver.processor.streams.items()}


def test_a_new_owner_writes_all_again_but_nothing_is_loaded_again():
    driver, replica = Driver(keeps_journal=True), Replica(0)
    models = ServedModels(driver.settings)
    driver.send(*two_classes(1000), key=b"whole").send(*two_classes(10), key=b"journaled")
    for _ in range(2):
        write(take_over(replica), driver, replica)
        assert replica.refresh()
        models.update(replica.streams())
        assert all(map(models.load, ["whole", "journaled"]))
    assert {name: bool(one.tail) for name, one in models.versions.items()} == {
        "whole": False,
        "journaled": True,
    }
    assert models.loads == 2


@pytest.mark.parametrize("name", SAMPLES[1:])
def test_it_reads_the_patches_and_the_journal_of_format_2(name):
    sample, replica = read_sample(name), Replica(0)
    for key, value in sample.table.items():
        replica.add(key, value, 0)
    replica.refresh()
    assert {name: stored.load().events for name, stored in replica.streams().items()} == {
        name: facts["events"] for name, facts in sample.streams.items()
    }
    assert {stored.tail.version for stored in replica.streams().values() if stored.tail} == {2}
