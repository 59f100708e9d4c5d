"""Labels that reach the Python API late: by `label_one`, or by `learn_one`."""

import copy
import pickle
import random
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from river import evaluate, metrics

import granulo
from granulo.api.asked import TELLING_LABELS
from granulo.pipeline.storage.model_files import saved_file, snapshot_in
from granulo.river import GranuloClassifier
from tests.support.processing import Driver, payments

START, DELAY = datetime(2026, 3, 1, tzinfo=UTC), 60
PUBLISHED = "prediction", "confidence", "probabilities", "reasons", "outlier", "outlier_score"
EVENTS = payments(700, merchants=60)
ROWS = [e["features"] | {"when": START + timedelta(hours=n)} for n, e in enumerate(EVENTS)]
LABELS = [event["label"] for event in EVENTS]
WHAT_IF = ROWS[0] | {"amount": 12345}


def events_in(model):
    return int(repr(model).split()[2].replace(",", ""))


def saved(model):
    model.save("m.granulo")
    return snapshot_in(Path("m.granulo").read_bytes())["main"]


def learn_late(model, rows=ROWS, between=lambda model, row: model):
    """As River's delayed evaluation does."""
    for number in range(len(rows) + DELAY):
        if number >= DELAY:
            model.learn_one(dict(reversed(rows[number - DELAY].items())), LABELS[number - DELAY])
        if number < len(rows):
            model.predict_proba_one(rows[number])
            model = between(model, rows[number])
    return model


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model": "egnn"},
        {"labels": {"wait": 100}},
        {"labels": {"default": "ok", "wait": "4d"}, "decision": {"class": "fraud", "share": 0.1}},
        {"budgets": {"waiting_events": 40}},
    ],
    ids=str,
)
def test_the_two_calls_do_what_a_worker_does_also_across_pickles(settings):
    """Labels come early, late, twice, corrected or never, and some events are sent again."""
    chance, model, found, sent = random.Random(0), granulo.Classifier(**settings), [], []
    for step in range(len(ROWS)):
        number = step - 5 if step % 37 == 36 else step
        model.predict_one(WHAT_IF)
        found.append(model.process_one(ROWS[number], id=number))
        sent.append(EVENTS[number] | {"ts": ROWS[number]["when"], "label": None})
        for _ in range(chance.randrange(3)):
            earlier = max(min(step - chance.randrange(-5, 120), len(ROWS) - 1), 0)
            label = LABELS[earlier] if chance.random() < 0.9 else "disputed"
            model.label_one(earlier, label)
            sent.append({"id": earlier, "label": label})
        model = pickle.loads(pickle.dumps(model)) if step % 150 == 3 else model
    driver = Driver(**settings).send(*sent)
    published = [[one[name] for name in PUBLISHED] for one in driver.predictions]
    assert [[one[name] for name in PUBLISHED] for one in found] == published
    driver.stream.schema.time_name = "when"
    assert saved(model) == snapshot_in(saved_file(driver.stream))["main"]


def test_a_default_and_an_early_label_come_back_in_their_own_type():
    model = granulo.Classifier(labels={"default": 0, "wait": 5})
    assert not model.label_one(3, 1)
    model = copy.copy(model)
    for number in range(20):
        model.process_one({"amount": number}, id=number)
    assert list(map(repr, model.classes)) == ["0", "1"]


def test_a_saved_file_has_no_waiting_events_and_a_copy_has():
    model, name = granulo.Classifier(), uuid.UUID(int=7)
    model.process_one(ROWS[0], id=name)
    assert not granulo.Classifier.from_bytes(saved(model)).label_one(name, "ok")
    assert copy.deepcopy(model).label_one(str(name), "ok")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.process_one(ROWS[1], id=1.5), "id must be"),
        (lambda model: model.process_one(ROWS[1], id=object()), "id must be"),
        (lambda model: model.process_one({"amount": 1e40}, id=1), "'amount'"),
        (lambda model: model.label_one(None, "ok"), "both an id and a label"),
        (lambda model: model.label_one(0, None), "both an id and a label"),
        (lambda model: model.label_one(0, ["ok"]), "label must be"),
        (lambda model: model.learn_one(ROWS[99], ["ok"]), "label must be"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(call, message):
    model = granulo.Classifier()
    for number, row in enumerate(ROWS[:101]):
        if number >= DELAY:
            model.learn_one(ROWS[number - DELAY], LABELS[number - DELAY])
        model.predict_one(row)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert pickle.dumps(model) == before


def test_a_late_learn_one_is_the_label_of_the_event_that_was_predicted():
    """That is so from the label which shows that they come late."""
    expected, first = granulo.Classifier(), TELLING_LABELS
    expected.learn_many([dict(reversed(row.items())) for row in ROWS[:first]], LABELS[:first])
    for number in range(first, len(ROWS) + DELAY):
        if number >= first + DELAY:
            expected.label_one(number - DELAY, LABELS[number - DELAY])
        if number < len(ROWS):
            expected.process_one(ROWS[number], id=number)
    assert saved(learn_late(granulo.Classifier())) == saved(expected)


def test_asking_again_and_asking_about_tables_change_nothing():
    def ask_more(model, row):
        number = ROWS.index(row)
        model.explain_one(row)
        model.predict_many([WHAT_IF])
        if number > 200:  # one that is waiting, and one that has had its label
            model.predict_one(ROWS[number - 9])
            model.predict_one(ROWS[number - DELAY - 9])
        return model

    asked = learn_late(granulo.Classifier(), between=ask_more)
    assert saved(asked) == saved(learn_late(granulo.Classifier()))


def test_a_test_set_that_was_scored_before_or_after_leaves_no_trace():
    model, tests = granulo.Classifier(), [row | {"amount": 1} for row in ROWS[:50]]
    list(map(model.predict_one, tests))
    list(map(learn_late(model).predict_one, tests))
    assert saved(model) == saved(learn_late(granulo.Classifier()))


@pytest.mark.parametrize("asks", [True, False])
def test_no_question_counts_while_labels_come_promptly(asks):
    """Not even where the test set shares rows with the stream."""
    model, expected = granulo.Classifier(), granulo.Classifier()
    expected.learn_many(ROWS, LABELS)
    list(map(model.predict_one, [*ROWS[:: 1 if asks else 2], WHAT_IF]))
    for row, label in zip(ROWS, LABELS, strict=True):
        for question in [row, row | {"amount": 1}] if asks else []:
            model.predict_one(question)
        model.learn_one(row, label)
    assert saved(model) == saved(expected)


@pytest.mark.parametrize("every", [1, 70])
def test_each_of_identical_events_is_learned_and_none_corrects_another(every):
    rows = [{"amount": number % every} for number in range(len(ROWS))]
    model = learn_late(granulo.Classifier(), rows)
    assert events_in(model) == len(rows)
    chances = model.predict_proba_many(rows)[:, 0]
    assert chances.mean() == pytest.approx(LABELS.count("fraud") / len(LABELS), abs=0.03)


def test_a_copy_goes_on_with_late_labels_and_counts_no_event_twice():
    def copied(model, row):
        return copy.copy(model) if row is ROWS[300] else model

    assert events_in(learn_late(granulo.Classifier(), between=copied)) == len(ROWS)


def test_labels_that_are_later_than_the_budget_are_still_learned():
    model, expected = (granulo.Classifier(budgets={"waiting_events": 20}) for _ in range(2))
    expected.learn_many([dict(reversed(row.items())) for row in ROWS[:300]], LABELS[:300])
    for number in range(300):
        model.predict_one(ROWS[number + DELAY])
        model.learn_one(dict(reversed(ROWS[number].items())), LABELS[number])
    assert saved(model) == saved(expected)


def test_under_a_default_no_question_is_ever_learned():
    def ask_what_if(model, row):
        model.predict_one(row | {"age": 1})
        return model

    model = granulo.Classifier(labels={"default": "ok", "wait": 5})
    with pytest.warns(UserWarning, match="process_one") as caught:
        learn_late(model, between=ask_what_if)
    assert (events_in(model), caught[0].filename) == (len(ROWS), __file__)


def test_rivers_delayed_evaluation_leaves_events_waiting_for_their_labels():
    online, pairs = GranuloClassifier(), zip(ROWS, LABELS, strict=True)
    steps = evaluate.iter_progressive_val_score(
        pairs, online, metrics.Accuracy(), moment="when", delay=timedelta(hours=DELAY), step=100
    )
    seen = [events_in(online.model) - step["Step"] for step in steps]
    assert seen == [DELAY - 1] * 6 + [0]
