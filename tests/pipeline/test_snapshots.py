import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.envelope import UnreadableStateError, seal
from tests.support.processing import Driver, two_classes

MAIN = ("s", "main")


@pytest.fixture(scope="module")
def snapshot():
    return Driver().send(*two_classes(50)).snapshot()[MAIN]


def restore(content):
    Processor(ProcessorSettings()).restore({MAIN: content})


def test_a_later_format_is_refused_by_its_version(snapshot):
    with pytest.raises(UnreadableStateError, match="format version 999"):
        restore(snapshot[:4] + struct.pack("<I", 999) + snapshot[8:])


@given(st.data())
def test_any_damage_is_noticed(snapshot, data):
    position = data.draw(st.integers(0, len(snapshot) - 1))
    flipped = bytearray(snapshot)
    flipped[position] ^= data.draw(st.integers(1, 255))
    for damaged in (bytes(flipped), snapshot[:position], seal(snapshot[12:][: position // 2])):
        with pytest.raises(UnreadableStateError):
            restore(damaged)


def test_a_stream_keeps_its_models_and_settings_where_the_user_gives_none():
    events = two_classes(200)
    chosen = {"model": ["fmm"], "models": {"fmm": {"budget": 5}}}
    restarted = Driver(**chosen).send(*events[:100]).restart(model=[]).send(*events[100:])
    assert restarted.predictions == Driver(**chosen).send(*events).predictions


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"model": ["fmm"]}, "it has the model egnn, which would be lost"),
        ({"models": {"egnn": {"budget": 7}}}, "models.egnn.budget is 128, not 7"),
        ({"preset": "paper"}, "models.egnn.pre_label is uncontested, not always"),
        ({"features": {"x": "category"}}, "feature 'x' is a number, not a category"),
    ],
)
def test_an_explicit_setting_that_conflicts_is_refused_with_the_difference(settings, difference):
    with pytest.raises(PipelineError, match=difference):
        Driver(model=["egnn"]).send(*two_classes(5)).restart(**settings)
