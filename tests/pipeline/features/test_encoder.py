import random
import tracemalloc

import pytest

from granulo.pipeline.features.categories import REVIEW_EVERY, TENURE
from granulo.pipeline.inputs.records import Record, Records
from tests.support.processing import Driver, as_bytes, two_classes


def event(label="a", **features):
    return {"features": features, "label": label}


def test_key_order_never_matters():
    events = two_classes(200)
    reordered = [e | {"features": dict(reversed(e["features"].items()))} for e in events]
    plain, other = Driver().send(*events), Driver().send(*reordered)
    assert (plain.predictions, plain.state()) == (other.predictions, other.state())


def test_a_list_is_the_same_as_features_named_by_position():
    rows = [[random.Random(i * 12 + j).random() for j in range(12)] for i in range(50)]
    lists = Driver().send(*({"features": row, "label": row[0] > 0.5} for row in rows))
    named = [event(row[0] > 0.5, **{f"x{j + 1}": v for j, v in enumerate(row)}) for row in rows]
    assert lists.state() == Driver().send(*named).state()
    assert list(lists.stream.schema.types) == [f"x{j}" for j in range(1, 13)]


def test_a_number_may_come_as_text_or_as_an_interval_of_no_width():
    events = two_classes(100)
    respelled = [
        e | {"features": {"x": str(f["x"]), "y": [f["y"]] * 2}}
        for e in events
        for f in [e["features"]]
    ]
    assert (
        Driver().send(events[0], *respelled[1:]).predictions == Driver().send(*events).predictions
    )


@pytest.mark.parametrize("marker", [None, "", "N/A", " ? ", "#N/A"])
def test_a_marker_is_missing_and_fixes_no_type(marker):
    driver = Driver().send(event(x=marker, c=marker))
    assert driver.stream.schema.types == {}
    driver.send(event(x=1.5, c="B"), event(x=marker, c=marker))
    assert driver.stream.schema.types == {"c": "category", "x": "number"}
    assert len(driver.predictions) == 3


@pytest.mark.parametrize("marker", ["NaN", "None", "-", "NA"])
def test_what_may_be_a_marker_is_missing_among_numbers(marker):
    driver = Driver().send(event(x=marker), event(x=1.5), event(x=marker))
    assert (driver.stream.schema.types, driver.dead_letters) == ({"x": "number"}, [])


def test_among_categories_na_is_one_of_them():
    driver = Driver().send(event(region="EU"), event(region="NA"), event(region="N/A"))
    assert driver.columns == [("region", "EU"), ("region", "NA")]


def test_a_setting_declares_a_type():
    driver = Driver(features={"zip": "category", "load": "number"}).send(
        event(zip=1010, load="0.5")
    )
    assert driver.columns == [("load", None), ("zip", "1010")]


def test_categories_and_booleans_are_learned():
    chance = random.Random(0)
    rows = [(chance.choice("ABCD"), chance.random() < 0.5, chance.random()) for _ in range(600)]
    driver = Driver().send(
        *(event((line in "AC") == on, line=line, on=on, x=x) for line, on, x in rows)
    )
    assert driver.score.accuracy > 0.9


def test_a_feature_may_first_come_at_any_time():
    driver = Driver().send(event("a", x=1), event("b", x=5), event("a", x=3, y=2))
    assert driver.predictions[2]["prediction"] in ("a", "b")
    assert driver.stream.schema.types == {"x": "number", "y": "number"}


def test_renaming_classes_changes_no_result():
    first, second = (Driver().send(*two_classes(300, names=n)) for n in (("a", "b"), ("z", "y")))
    assert first.score.correct == second.score.correct


def test_a_new_category_in_every_event_stays_within_the_budget():
    events = [
        e | {"features": e["features"] | {"ticket": f"t{e['id']}"}} for e in two_classes(3000)
    ]
    driver = Driver(budgets={"categories": 8}).send(*events)
    assert len(driver.columns) == 2 + 8
    assert driver.stream.notes.crowded_out == 3000 - 8
    assert driver.score.accuracy > 0.9


def test_an_idle_category_gives_its_slot_to_a_new_one():
    driver = Driver(budgets={"categories": 2})
    driver.send(event(c="old"), *[event(c="busy")] * (TENURE - 2), event(c="new"))
    assert driver.columns == [("c", "old"), ("c", "busy")]
    driver.send(*[event(c="new")] * REVIEW_EVERY)
    assert driver.columns == [("c", "new"), ("c", "busy")]


def test_a_first_event_without_features_after_a_restart_has_every_column():
    events = [event("y", x=1, c="a"), event("n")]
    assert (
        Driver().send(events[0]).restart().send(events[1]).state() == Driver().send(*events).state()
    )


def test_short_events_in_a_wide_stream_take_little_memory():
    driver = Driver(model=["egnn"]).send(event(**{f"f{i}": i for i in range(1000)}))
    records = Records.of(Record(at, b"s", as_bytes(event(f0=1))) for at in range(1, 10_001))
    tracemalloc.start()
    outputs = driver.processor.process(records)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 2  # half of what one dense batch would take
    assert len(outputs.predictions) == 10_000
