"""What is dropped must be freed at once, since the collector hardly ever looks at old objects."""

import gc
import time
import weakref
from itertools import islice

import pytest

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.garbage import Sweeper
from granulo.pipeline.storage.snapshots import saved_model
from harness.faults.traffic import partition_entries
from tests.support.processing import Driver, labelled_late, payments


@pytest.fixture
def driver():
    gc.disable()
    driver, events = Driver(keeps_journal=True), list(labelled_late(payments(600), 50))
    yield driver.send(*events).send(*events, key=b"other")
    gc.enable()


@pytest.mark.parametrize("drop", ["reset", "replace", "hand over"])
def test_a_stream_is_freed_with_no_collection(driver, drop):
    held = weakref.ref(driver.stream), weakref.ref(driver.stream.models)
    if drop == "reset":
        driver.reset()
    elif drop == "replace":
        driver.command(Command.ROLLBACK, saved_model(driver.stream))
    else:
        driver.restart()
    driver.send(*payments(1))
    assert [one() for one in held] == [None, None]


def test_a_partition_is_freed_while_some_of_its_streams_are_packed(driver):
    held = weakref.ref(driver.restart().stream)
    assert list(driver.processor.streams.packed) == ["other"]
    driver.processor = None
    assert held() is None


def test_a_batch_with_refused_records_is_freed_with_no_collection(driver):
    entries, held = partition_entries(0, 0, has_notes=True), []
    for _ in range(4):
        driver.send_keyed(islice(entries, 1000)).send({"features": {"amount": 1e300}}, b"{")
        held.append(sum(type(one) is Values for one in gc.get_objects()))
    assert {letter["cause"] for letter in driver.dead_letters} == {"malformed", "over_limit"}
    assert held[-1] <= held[0]


def test_a_cycle_that_has_grown_old_is_swept_in_time(monkeypatch):
    class Cycle:
        pass

    cycle, sweeper = Cycle(), Sweeper()
    cycle.itself, held = cycle, weakref.ref(cycle)
    sweeper.sweep()
    del cycle
    sweeper.sweep()
    assert held() is not None
    tomorrow = time.monotonic() + 86_400
    monkeypatch.setattr(time, "monotonic", lambda: tomorrow)
    sweeper.sweep()
    assert held() is None
