import copy
import pickle
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import granulo
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.model_files import read_warm_starts, saved_file
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.processing import Driver, payments, two_classes

START = datetime(2026, 3, 1, tzinfo=UTC)
PUBLISHED = "prediction", "confidence", "probabilities", "reasons", "outlier", "outlier_score"


def changing(count):
    """With new categories, features and classes, gaps, a change of type, and times."""
    for number, event in enumerate(payments(count, merchants=60)):
        features = event["features"] | ({"late": number % 7} if number > 300 else {})
        features["age"] = None if number % 11 == 0 else features["age"]
        features["code"] = number % 5 if number < 400 else f"c{number % 5}"
        time = START + timedelta(hours=number) if number > 100 else None
        yield features, "odd" if number > 200 and number % 9 == 0 else event["label"], time


def trained(events, **settings):
    model = granulo.Classifier(**settings)
    model.learn_many([event["features"] for event in events], [event["label"] for event in events])
    return model


@pytest.mark.parametrize(
    "settings",
    [{}, {"model": "egnn"}, {"model": "cfmm"}, {"decision": {"class": "fraud", "share": 0.1}}],
)
def test_a_loop_gives_the_workers_predictions_and_predicting_changes_nothing(settings):
    model, found, sent = granulo.Classifier(**settings), [], []
    for features, label, time in changing(700):
        found.append(model.explain_one(features | {"when": time}))
        model.learn_one(features | {"when": time}, label)
        sent.append({"features": features, "label": label, "ts": time})
    driver = Driver(**settings).send(*sent)
    pairs = enumerate(zip(found, driver.predictions, strict=True))
    differing = {n for n, (a, b) in pairs if any(a[name] != b[name] for name in PUBLISHED)}
    assert differing <= {420}  # where `code` becomes a category, which has no column yet
    driver.stream.schema.time_name = "when"
    model.save("m.granulo")
    assert Path("m.granulo").read_bytes() == saved_file(driver.stream)


@pytest.mark.parametrize("settings", [{}, {"decision": {"class": "fraud", "threshold": 0.2}}])
def test_the_quick_calls_do_too_however_often_they_are_made(settings):
    model, found, sent = granulo.Classifier(**settings), {}, []
    for number, (features, label, time) in enumerate(changing(1500)):
        features["amount"] = [1, 9] if number % 97 == 0 else features["amount"]
        features, label = {} if number % 83 == 0 else features, None if number % 13 == 0 else label
        x = features | {"when": time}
        if number % 50 < 45 and number != 421:  # where `code` becomes a category
            model.predict_one({"amount": number})
            found[number] = model.predict_one(x), model.predict_proba_one(x)
        model.learn_one(x, label)
        sent.append({"features": features, "label": label, "ts": time})
    driver = Driver(**settings).send(*sent)
    expected = {n: driver.predictions[n] for n in found}
    assert found == {n: (p["prediction"], p["probabilities"] or {}) for n, p in expected.items()}
    driver.stream.schema.time_name = "when"
    model.save("m.granulo")
    assert Path("m.granulo").read_bytes() == saved_file(driver.stream)


def test_predicting_never_makes_room_for_more_categories():
    model = granulo.Classifier(budgets={"categories": 4})
    for number in range(300):
        model.learn_one({"shop": f"s{number}"}, number % 2)
        before = pickle.dumps(model)
        model.predict_one({"shop": "new"})
        assert pickle.dumps(model) == before


def test_a_dict_may_be_changed_and_used_again():
    model, x = trained(two_classes(100)), {"x": 0, "y": 0}
    assert model.predict_one(x) == "a"
    x["x"] = 6
    assert model.predict_one(x) == "b"


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, list])
def test_the_calls_for_many_equal_those_for_one(table):
    events = payments(400, merchants=5)
    rows = [e["features"] | {"age": None if e["id"] % 9 == 0 else 1.5 * e["id"]} for e in events]
    labels = [int(event["label"] == "fraud") for event in events]
    one, many = granulo.Classifier(), granulo.Classifier()
    for row, label in zip(rows[:300], labels[:300], strict=True):
        one.learn_one(row, label)
    many.learn_many(table(rows[:300]), np.array(labels[:300]))
    rows[-1]["merchant"] = "new"
    assert many.classes == [0, 1]
    assert many.predict_many(table(rows[300:])).tolist() == list(map(one.predict_one, rows[300:]))
    assert many.predict_proba_many(table(rows[300:])).tolist() == [
        [chances[0], chances[1]] for chances in map(one.predict_proba_one, rows[300:])
    ]


def test_a_categorical_column_of_numbers_is_a_category():
    frame = pd.DataFrame({"zone": pd.Categorical([1, 2, 3] * 100)})
    model = granulo.Classifier(reasons="always")
    model.learn_many(frame, frame["zone"] == 2)
    assert model.explain_one({"zone": "2"})["reasons"][0]["value"] == "2"


class Colour(Enum):
    RED, BLUE = "red", "blue"


@pytest.mark.parametrize("labels", [(False, True), (0, 1), (0.5, 2.0), ("0", "1"), tuple(Colour)])
def test_labels_come_back_in_their_type_also_from_a_file(labels):
    model = trained(two_classes(100, names=labels))
    model.save("m.granulo")
    others = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    for one in [model, *others, *([] if Colour.RED in labels else [granulo.load("m.granulo")])]:
        found = one.predict_one({"x": 6, "y": 0})
        assert (found, type(found)) == (labels[1], type(labels[1]))
        assert one.predict_proba_one({"x": 6, "y": 0}).keys() == set(labels)


def test_values_of_other_libraries_are_read():
    model = trained(two_classes(100))
    expected = model.predict_proba_one({"x": 2.5, "y": None})
    for x, y in ((np.float32(2.5), np.nan), (Decimal("2.5"), pd.NA), ("2.5", pd.NaT)):
        assert model.predict_proba_one({"x": x, "y": y}) == expected


@pytest.mark.parametrize("call", ["predict_one", "predict_proba_one", "explain_one"])
def test_an_event_with_none_of_the_models_features_is_refused(call):
    model = trained(two_classes(100))
    for one in (model, copy.copy(model)):
        with pytest.raises(ValueError, match="expects 'x', 'y', and was given 'X'"):
            getattr(one, call)({"X": 6})
        assert getattr(one, call)({"X": 6, "y": 0})


def test_but_not_while_new_features_keep_coming():
    model, found = granulo.Classifier(), []
    for number in range(40):
        found.append(model.predict_one(words := {f"word{number}": 1}))
        model.learn_one(words, "a")
    assert found == [None] + ["a"] * 39


def test_before_any_label_there_is_no_answer():
    model = granulo.Classifier()
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    assert model.predict_proba_many([{"x": 1}]).shape == (1, 0)


def test_beyond_ten_classes_the_probabilities_still_sum_to_one():
    model = granulo.Classifier()
    model.learn_many([[n % 15] for n in range(300)], [n % 15 for n in range(300)])
    assert model.predict_proba_many(np.array([[3], [9]])).sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_a_saved_model_warm_starts_a_worker_and_an_exported_one_loads():
    events = two_classes(300)
    trained(events[:200]).save("m.granulo")
    warm = Driver(warm_start={"s": "m.granulo"})
    warm.processor = Processor(warm.settings, saved=read_warm_starts(warm.settings))
    warm.send(*events[200:])
    exported = granulo.Classifier.from_bytes(saved_model(warm.stream))
    assert exported.explain_one({"x": 3, "y": 1}) == trained(events).explain_one({"x": 3, "y": 1})
    assert exported.rules()[0].startswith("IF x is")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: granulo.Classifier(modle="egnn"), "modle: there is no such setting"),
        (lambda _: granulo.Classifier(format="json"), "format is for records"),
        (lambda model: model.learn_one({"x": 1e40}, "a"), "'x'"),
        (lambda model: model.learn_one({"x": 1}, ["a"]), "label must be"),
        (lambda model: model.learn_many([{"x": 1}], ["a", "b"]), "1 rows, but 2 labels"),
        (lambda model: model.learn_many([{"x": 1}, {"x": 1e40}], "ab"), "row 1"),
        (lambda _: granulo.load(__file__), "can't be used"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(call, message):
    with pytest.raises(ValueError, match=message):
        call(granulo.Classifier())


def test_a_model_that_is_saved_while_it_watches_an_id_goes_on_as_if_it_had_not_been(tmp_path):
    chance = random.Random(0)
    shops = [chance.randrange(400) for _ in range(900)]
    rows = [{"shop_id": shop, "amount": chance.random()} for shop in shops]
    labels = [shop % 2 for shop in shops]
    model = granulo.Classifier()
    model.learn_many(rows[:40], labels[:40])
    model.save(tmp_path / "young")
    loaded = granulo.load(tmp_path / "young")
    for one in (model, loaded):
        one.learn_many(rows[40:], labels[40:])
    assert (loaded.predict_proba_many(rows) == model.predict_proba_many(rows)).all()
