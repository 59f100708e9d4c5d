"""What is dropped must be freed at once, since the collector hardly ever looks at old objects."""

import gc
import weakref

import pytest

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.storage.snapshots import saved_model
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
