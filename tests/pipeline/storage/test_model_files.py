"""A saved file carries a stream's events, so that going live loses no labels."""

import pytest

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.storage.model_files import file_of, saved_file, snapshot_in
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.outcomes import SETTINGS, START, answers, factory, live, reading
from tests.support.processing import Driver, as_bytes

DEFAULT = SETTINGS["default"]


def history(way="default", minutes=400):
    return Driver(**SETTINGS[way]).send(*factory(way, minutes))


def room_used(driver):
    return driver.stream.join.store.room.used


@pytest.mark.parametrize("start", ["warm", "reset"])
@pytest.mark.parametrize("way", SETTINGS)
def test_a_saved_run_that_a_worker_continues_equals_an_unbroken_one(way, start):
    records = list(factory(way))
    cut = next(at for at in range(600, 700) if "features" not in records[at])  # a label is next
    whole, first = (Driver(**SETTINGS[way]).send(*own) for own in (records, records[:cut]))
    file, worker = saved_file(first.stream), Driver(keeps_journal=True, **SETTINGS[way])
    if start == "warm":
        worker.starting_from(file)
    else:
        worker.send(reading(0, id="gone")).command(Command.START, file).predictions.clear()
    for part in (records[cut : cut + 1], records[cut + 1 : cut + 99], records[cut + 99 :]):
        worker.apply(live(part, worker.processor.offset)).restart()
    assert first.waiting > 20
    assert answers(first.predictions + worker.predictions) == answers(whole.predictions)
    assert worker.scores == whole.scores
    for outcome, count in whole.stream.outcomes.items():
        assert first.stream.outcomes[outcome] + worker.stream.outcomes[outcome] == count
    assert room_used(worker) == worker.stream.waiting_bytes


def test_saving_does_not_disturb_the_checkpoints():
    driver = history().restart().send(reading(400, id="next"))
    saved_file(driver.stream)
    state = driver.state()
    assert driver.restart().state() == state


def test_the_file_for_any_stream_gives_only_its_models():
    driver = Driver(**DEFAULT).starting_from(saved_file(history().stream), "*")
    driver.send({"id": 399, "label": "fail"}, key=b"other").send(reading(400, id="new"))
    assert (driver.waiting, driver.stream.events) == (1, 1)
    assert list(driver.processor.streams) == ["s"]


def test_a_rollback_to_a_whole_file_keeps_the_present_waiting_events():
    driver = Driver(**DEFAULT).send(reading(0, id="mine"))
    driver.command(Command.ROLLBACK, saved_file(history().stream))
    assert (driver.waiting, room_used(driver)) == (1, driver.stream.waiting_bytes)


def test_a_workers_timestamps_are_not_taken_for_time_that_has_passed():
    """Thousands of events come between two steps of the clock."""
    settings = {"labels": {"wait": "30d", "default": "ok"}}
    events = [reading(n / 60, id=n) for n in range(2500)]
    first = Driver(**settings).send(*events[:50])
    worker = Driver(**settings).starting_from(saved_file(first.stream)).apply(live(events[50:]))
    assert (worker.problems, worker.waiting) == ([], 2500)


def test_events_with_no_time_start_their_wait_on_the_worker():
    events = [{"id": n, "features": [n % 7]} for n in range(300)]
    worker = Driver(**DEFAULT).starting_from(
        saved_file(Driver(**DEFAULT).send(*events[:100]).stream)
    )
    worker.apply(Record(n, b"s", as_bytes(events[n]), 1000 * (START + n)) for n in range(100, 300))
    assert worker.waiting == 300


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        (DEFAULT | {"budgets": {"waiting_events": 50}}, "budgets.waiting_events is 50"),
        ({}, "labels.wait is not set"),
    ],
)
def test_settings_that_would_lose_its_events_are_refused_unless_that_is_allowed(settings, problem):
    file = saved_file(history().stream)
    with pytest.raises(PipelineError, match=f"{problem}.*--allow-loss"):
        Driver(**settings).starting_from(file)
    driver = Driver(**settings).send(reading(0, id="mine")).command(Command.START, file)
    assert problem in driver.dead_letters[0]["reason"]
    assert (driver.waiting, room_used(driver)) == (1, driver.stream.waiting_bytes)
    allowed = Driver(allow_loss=True, **settings).starting_from(file).send(reading(400))
    assert 0 < allowed.waiting <= allowed.settings.budgets.waiting_events


def test_its_events_give_way_in_a_smaller_partition():
    first = Driver(**DEFAULT).send(*(reading(0, id=n) for n in range(20_000)))
    limit = sum(first.stream.charge()) + first.stream.waiting_bytes // 2
    worker = Driver(limits={"partition_bytes": limit}, **DEFAULT)
    worker.starting_from(saved_file(first.stream)).send(reading(1, id="new")).restart()
    assert 0 < worker.waiting < 20_000
    assert worker.waiting + worker.outcomes["expired"] == 20_001


def test_a_refused_first_record_leaves_none_of_the_files_events_behind():
    driver = Driver(**DEFAULT).starting_from(saved_file(history().stream))
    driver.send(reading(400, heat=1e99), reading(400, id="new"))
    assert (len(driver.dead_letters), room_used(driver)) == (1, driver.stream.waiting_bytes)


def test_a_pause_is_not_saved_and_its_corrections_are_learned():
    paused = history("ids").send({"id": "x", **reading(400), "label": "ok"}).command(Command.PAUSE)
    file = saved_file(paused.send({"id": "x", "label": "fail"}).stream)
    worker = Driver(**SETTINGS["ids"]).starting_from(file).send(reading(401))
    paused.command(Command.RESUME).stream.models.clear_recent_scores()  # as a warm start does
    paused.send(reading(401))
    assert saved_model(worker.stream) == saved_model(paused.stream)


@pytest.mark.parametrize("part", ["main", "place", "events", "marks"])
def test_a_file_with_a_damaged_part_is_refused(part):
    parts = dict(snapshot_in(saved_file(history().stream)))
    name = next(name for name in parts if name.startswith(part))
    for damaged in (parts | {name: parts[name][:-9]}, {n: parts[n] for n in parts if n != name}):
        if part != "place" or name in damaged:
            with pytest.raises(PipelineError, match="can't be read"):
                Driver(**DEFAULT).starting_from(file_of(damaged))
