"""`decision.share` for a model that was saved under other settings, or that only predicts."""

import numpy as np
import pytest

import granulo
from tests.support.processing import Driver, payments
from tests.support.samples import SAMPLES, read_sample

EVENTS = payments(7000)
ROWS, LABELS = ([event[part] for event in EVENTS] for part in ("features", "label"))
LEARNED, BLATANT = 4000, {"amount": 900, "merchant": "m20", "age": 40}
SAVED_WITH = [
    None,
    {"class": "fraud", "share": 0.02},
    {"class": "fraud", "share": 0.5},
    {"class": "ok", "share": 0.3},
]


@pytest.fixture(scope="module", params=SAVED_WITH, ids=str)
def file(request, tmp_path_factory):
    model = granulo.Classifier(decision=request.param)
    model.learn_many(ROWS[:LEARNED], LABELS[:LEARNED])
    model.save(path := tmp_path_factory.mktemp("share") / "m.granulo")
    return path


def loaded(file, share):
    return granulo.load(file, decision={"class": "fraud", "share": share})


@pytest.mark.parametrize("share", [0.02, 0.2])
def test_about_that_share_is_flagged_and_they_are_the_likeliest(file, share):
    model = loaded(file, share)
    flagged = model.predict_many(ROWS[LEARNED:]) == "fraud"
    assert flagged.mean() == pytest.approx(share, rel=0.25)
    chances = model.predict_proba_many(ROWS[LEARNED:])[:, 0]
    assert (chances[flagged] >= np.quantile(chances, 1 - 2 * share)).mean() > 0.9


def test_it_does_not_matter_how_the_events_are_asked_or_how_often(file):
    rows, one, many = ROWS[LEARNED:][:600], loaded(file, 0.1), loaded(file, 0.1)
    expected = many.predict_many(rows).tolist()
    assert [one.explain_one(row)["prediction"] for row in rows] == expected
    assert many.predict_many(rows[::-1]).tolist() == expected[::-1]


def test_a_clear_case_is_flagged_at_once_and_at_every_retry(file):
    model = loaded(file, 0.1)
    assert {model.predict_one(BLATANT) for _ in range(150)} == {"fraud"}
    assert model.explain_one(BLATANT)["reasons"][0]["feature"] in ("amount", "merchant")


def test_a_model_that_goes_on_learning_keeps_to_it_too(file):
    model, flagged = loaded(file, 0.05), []
    for row, label in zip(ROWS[LEARNED:][:1500], LABELS[LEARNED:], strict=False):
        flagged.append(model.predict_one(row) == "fraud")
        model.learn_one(row, label)
    assert np.mean(flagged) == pytest.approx(0.05, rel=0.3)


def test_it_holds_for_a_table_whose_rows_look_alike(file):
    flagged = loaded(file, 0.1).predict_many([ROWS[0]] * 1000) == "fraud"
    assert flagged.mean() == pytest.approx(0.1, rel=0.25)


def test_a_worker_keeps_to_it_after_the_class_has_changed():
    driver = Driver(decision={"class": "ok", "share": 0.3}).send(*EVENTS[:LEARNED])
    driver.restart(decision={"class": "fraud", "share": 0.05}).send(*EVENTS[LEARNED:])
    flagged = [made["prediction"] == "fraud" for made in driver.predictions[LEARNED:]]
    assert np.mean(flagged) == pytest.approx(0.05, rel=0.25)


@pytest.mark.parametrize("sample", SAMPLES)
def test_it_holds_for_a_file_of_an_earlier_release(sample):
    decision = {"class": "b", "share": 0.05}
    model = granulo.Classifier.from_bytes(read_sample(sample).file, decision=decision)
    rows = [{"x": x, "y": y} for x, y in np.random.default_rng(0).normal(2, 3, (2000, 2))]
    assert np.mean(model.predict_many(rows) == "b") == pytest.approx(0.05, rel=0.25)
