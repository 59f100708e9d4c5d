"""A restart with other settings."""

import pytest
from pydantic import ValidationError

from granulo.pipeline.errors import PipelineError
from tests.support.processing import Driver, answer, question, two_classes

EVENTS = [event | {"id": f"order-{event['id']}"} for event in two_classes(200)]


@pytest.fixture
def driver():
    return Driver(model=["egnn"]).send(*EVENTS[:100], *map(question, EVENTS[100:]))


def test_a_stream_keeps_its_models_and_settings_where_the_user_gives_none():
    chosen = {"model": ["fmm"], "models": {"fmm": {"budget": 5}}}
    restarted = Driver(**chosen).send(*EVENTS[:100]).restart(model=[]).send(*EVENTS[100:])
    assert restarted.predictions == Driver(**chosen).send(*EVENTS).predictions


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"model": ["fmm"]}, "it has the model egnn, which would be lost"),
        ({"model": ["fmm"], "allow_loss": True}, "it has the model egnn, which would be lost"),
        ({"models": {"egnn": {"budget": 7}}}, "models.egnn.budget is 128, not 7"),
        ({"preset": "paper"}, "models.egnn.pre_label is uncontested, not always"),
        ({"budgets": {"waiting_events": 99}}, "waiting_events is 99, and it needs 100"),
        ({"budgets": {"waiting_bytes": 999}}, "waiting_bytes is 999, and it needs 11600"),
        ({"limits": {"partition_bytes": 20_000}}, "limits.partition_bytes leaves them"),
        ({"limits": {"text_length": 5}}, "text_length is 5, and it needs 9"),
        ({"limits": {"features": 1}}, "features is 1, and it needs 2"),
        ({"stream_per": "partition"}, "stream_per is partition, so its records would no longer"),
    ],
)
def test_a_setting_that_would_lose_something_is_refused_by_name(driver, settings, difference):
    with pytest.raises(PipelineError, match=difference):
        driver.restart(**settings)


def test_a_stream_of_a_whole_partition_is_not_stranded_either():
    with pytest.raises(PipelineError, match="stream_per is key"):
        Driver(stream_per="partition").send(*EVENTS).restart(stream_per="key")


def test_tighter_settings_that_lose_nothing_are_taken_and_every_label_joins(driver):
    limits = {
        "text_length": 9,
        "features": 2,
        "classes": 1,
        "magnitude": 0.1,
        "partition_streams": 1,
    }
    driver.restart(budgets={"waiting_events": 100, "categories": 1}, limits=limits)
    assert driver.send(*map(answer, EVENTS[100:])).outcomes == {"joined": 100}


@pytest.mark.parametrize(
    "settings", [{"budgets": {"waiting_events": 30}}, {"limits": {"partition_bytes": 20_000}}]
)
def test_when_the_loss_is_allowed_some_events_are_dropped_and_counted(driver, settings):
    kept = driver.restart(allow_loss=True, **settings).waiting
    assert 0 < kept < 100
    driver.restart(**settings).send(*map(answer, EVENTS[100:]))
    assert driver.outcomes == {"expired": 100 - kept, "joined": kept}


def test_a_stranded_stream_stays_stored_until_it_is_reset(driver):
    driver.restart(stream_per="partition", allow_loss=True).send(EVENTS[0])
    assert list(driver.restart(stream_per="partition").processor.streams) == ["s", "partition-0"]
    assert list(driver.reset().restart().processor.streams) == ["partition-0"]


def test_retiring_the_only_model_needs_a_successor():
    driver = Driver().send(*EVENTS)
    with pytest.raises(ValidationError, match="name the models to run in its place"):
        driver.restart(retire=["ensemble"])
    driver.restart(retire=["ensemble"], model=["fmm"])
    assert (driver.stream.models.predictors[:-2], driver.stream.events) == (["fmm"], 200)
