"""Labels that come in a record of their own."""

import pytest
from numpy.testing import assert_equal

from granulo.pipeline.features.categories import REVIEW_EVERY, TENURE
from granulo.pipeline.labels.join import EARLY_LABEL_PATIENCE
from granulo.pipeline.labels.store import WAITING
from tests.support.processing import Driver, answer, question, two_classes


def test_each_event_is_learned_once_and_strays_are_counted():
    a, b = two_classes(2)
    driver = Driver().send(question(a), question(b), answer(b), answer(a), answer(a))
    driver.send({"id": "Z", "label": "phantom"})
    assert (len(driver.predictions), driver.score.scored) == (2, 2)
    assert (driver.outcomes, driver.early) == ({"joined": 2, "duplicate": 1}, 1)
    assert "phantom" not in driver.stream.classes


def test_a_label_right_after_its_event_is_the_same_as_one_within_it():
    events = two_classes(300)
    late = Driver().send(*(part(event) for event in events for part in (question, answer)))
    prompt = Driver().send(*events)
    assert [p | {"offset": 0, "version": 0} for p in late.predictions] == [
        p | {"offset": 0, "version": 0} for p in prompt.predictions
    ]


def test_the_stored_prediction_is_the_one_scored():
    events = two_classes(100)
    driver = Driver().send(*map(question, events)).restart().send(*map(answer, events))
    assert {prediction["prediction"] for prediction in driver.predictions} == {None}
    assert [(s.scored, s.correct) for s in driver.scores.values()] == [(100, 0)] * 3
    assert driver.send(events[0] | {"id": "new"}).score.correct == 1


def test_a_label_just_before_its_event_counts():
    first, second = two_classes(2)
    driver = Driver().send(first, answer(second)).restart().send(question(second))
    assert driver.score.scored == 2
    assert driver.outcomes == {"joined": 1}


@pytest.mark.parametrize("label", ["true", "True", "new"])
def test_an_early_label_keeps_its_class_through_a_restart_however_it_is_spelled(label):
    driver = Driver().send(*({"features": [1], "label": name} for name in ("true", "True")))
    driver.send(*({"id": number, "label": label} for number in range(9))).restart()
    driver.send(*({"id": number, "features": [1]} for number in range(9)))
    assert driver.recent().actual() == ({"true": 2, "new": 9} if label == "new" else {"true": 11})


def test_a_label_long_before_its_event_is_an_orphan():
    first, *events, last = two_classes(EARLY_LABEL_PATIENCE + 3)
    driver = Driver().send(first, answer(last), *events, question(last))
    assert driver.outcomes == {"orphan": 1}
    assert driver.waiting == 1


def test_past_a_budget_some_events_expire_unlearned():
    events = two_classes(10)
    for budgets in ({"waiting_events": 4}, {"waiting_bytes": 500}):
        driver = Driver(budgets=budgets).send(*map(question, events), *map(answer, events))
        assert driver.outcomes == {"expired": 6, "joined": 4}
        assert driver.score.scored == 4


def test_an_id_may_be_a_number_in_one_record_and_text_in_the_other():
    driver = Driver().send({"id": 17, "features": [1, 2]}, {"id": "17", "label": "a"})
    assert driver.predictions[0]["id"] == 17
    assert driver.score.scored == 1


def test_columns_may_change_while_an_event_waits():
    driver = Driver().send(
        {"id": 1, "features": {"c": "A"}}, {"features": {"c": "B", "x": 1}, "label": "b"}
    )
    driver.send({"id": 1, "label": "a"}, {"id": 2, "features": {"c": "A"}})
    assert driver.predictions[-1]["prediction"] == "a"


def test_an_event_is_not_learned_as_the_category_that_took_its_slot():
    driver = Driver(model=["fmm"], budgets={"categories": 2})
    driver.send({"id": 1, "features": {"c": "old"}})
    driver.send(*[{"features": {"c": "busy"}}] * TENURE)
    driver.send(*[{"features": {"c": "new"}}] * REVIEW_EVERY)
    driver.send({"id": 1, "label": "a"})
    (rule,) = driver.stream.models.published.learner.rules()
    assert (driver.columns, rule.categories) == ([("c", "new"), ("c", "busy")], {0: []})


def test_intervals_and_sparse_rows_wait_as_they_were_predicted():
    wide = {"features": {f"f{number}": number for number in range(200)}, "label": "a"}
    event = {"id": 1, "features": {"f7": [1, 2], "f150": 3.5, "c": "A"}, "label": "b"}
    late = Driver().send(wide, question(event))
    assert late.stream.waiting_bytes == 100 + 8 * 4
    late.restart().send(answer(event))
    arrays = [driver.stream.models.state() for driver in (late, Driver().send(wide, event))]
    assert_equal(*({k: v for k, v in own.items() if "granules" in k} for own in arrays))


@pytest.mark.parametrize("present", [0, 1, 2, 25, 27, 40])
def test_a_row_is_the_same_whether_its_missing_features_are_null_or_absent(present):
    full = {f"f{number}": [number, 50] if number % 9 == 0 else number for number in range(40)}
    absent = dict(list(full.items())[:present][::-1])
    drivers = [
        Driver().send(*[{"features": full}] * 30, {"id": 1, "features": features})
        for features in (absent, dict.fromkeys(full) | absent)
    ]
    assert drivers[0].state() == drivers[1].state()
    store = drivers[0].stream.join.store
    expected = {(n, n) for n in range(present)} | {(n, 50) for n in range(0, present, 9)}
    assert sorted(store.events.of(store.slots(WAITING)).cells.tolist()) == sorted(expected)


def test_a_newer_event_with_the_same_id_takes_the_label():
    first, second = ({"id": 1, "features": [value]} for value in (1, 2))
    driver = Driver(model=["fmm"]).send(first).restart().send(second, {"id": 1, "label": "a"})
    assert driver.outcomes == {"expired": 1, "joined": 1}
    assert driver.stream.models.published.learner.rules()[0].core_low.tolist() == [2]
