"""Labels that come in a record of their own."""

from granulo.pipeline.labels.join import EARLY_LABEL_PATIENCE, PAGE_EVENTS
from tests.support.processing import Driver, two_classes


def question(event):
    return {"id": event["id"], "features": event["features"]}


def answer(event):
    return {"id": event["id"], "label": event["label"]}


def test_each_event_is_learned_once_and_strays_are_counted():
    a, b = two_classes(2)
    driver = Driver().send(question(a), question(b), answer(b), answer(a), answer(a))
    driver.send({"id": "Z", "label": "phantom"})
    waiting = driver.stream.waiting
    assert (len(driver.predictions), driver.score.scored) == (2, 2)
    assert (waiting.outcomes, waiting.unmatched_labels) == ({"joined": 2, "duplicate": 1}, 1)
    assert "phantom" not in driver.stream.classes


def test_a_label_right_after_its_event_is_the_same_as_one_within_it():
    events = two_classes(300)
    late = Driver().send(*(part(event) for event in events for part in (question, answer)))
    prompt = Driver().send(*events)
    assert [p | {"offset": 0} for p in late.predictions] == [
        p | {"offset": 0} for p in prompt.predictions
    ]


def test_the_stored_prediction_is_the_one_scored():
    events = two_classes(100)
    driver = Driver().send(*map(question, events)).restart().send(*map(answer, events))
    assert {prediction["prediction"] for prediction in driver.predictions} == {None}
    assert [(s.scored, s.correct) for s in driver.stream.models.scores().values()] == [(100, 0)] * 3
    assert driver.send(events[0]).score.correct == 1


def test_a_label_just_before_its_event_counts():
    first, second = two_classes(2)
    driver = Driver().send(first, answer(second)).restart().send(question(second))
    assert driver.score.scored == 2
    assert driver.stream.waiting.outcomes == {"joined": 1}


def test_a_label_long_before_its_event_is_an_orphan():
    *events, last = two_classes(EARLY_LABEL_PATIENCE + 2)
    driver = Driver().send(answer(last), *events, question(last))
    assert driver.stream.waiting.outcomes == {"orphan": 1}
    assert len(driver.stream.waiting) == 1


def test_past_a_budget_the_oldest_event_expires_unlearned():
    events = two_classes(10)
    for budgets in ({"waiting_events": 4}, {"waiting_bytes": 2400}):
        driver = Driver(budgets=budgets).send(*map(question, events), *map(answer, events))
        assert driver.stream.waiting.outcomes == {"expired": 6, "joined": 4}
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


def test_a_snapshot_holds_only_the_waiting_events_that_changed():
    events = two_classes(10 * PAGE_EVENTS)
    driver = Driver().send(*map(question, events))
    driver.snapshot()
    driver.send(answer(events[0]))
    assert set(driver.processor.take_changes()) == {("s", "main"), ("s", "waiting0")}
