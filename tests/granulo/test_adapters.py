"""The adapters keep scikit-learn's and River's conventions."""

import numpy as np
import pytest
import river.checks
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.utils.estimator_checks import parametrize_with_checks

from granulo.river import GranuloClassifier as ForRiver
from granulo.sklearn import GranuloClassifier

X = np.random.default_rng(0).normal(size=(300, 2))
Y = np.digitize(X[:, 0], [-0.5, 0.5])


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # for a label of inf
@parametrize_with_checks([GranuloClassifier()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or that check is skipped
    check(estimator)


@pytest.mark.parametrize("check", list(river.checks.yield_checks(ForRiver())))
def test_rivers_checks(check):
    check(ForRiver())


def test_a_wrapper_lets_missing_values_through():
    gappy = np.where(np.arange(600).reshape(300, 2) % 7 == 0, np.nan, X)
    selector = SequentialFeatureSelector(GranuloClassifier(), n_features_to_select=1, cv=2)
    assert selector.fit(gappy, Y).support_.tolist() == [True, False]


def test_declared_classes_fix_the_columns():
    model = GranuloClassifier().partial_fit(X[Y > 0], Y[Y > 0], classes=[2, 1, 0])
    assert model.classes_.tolist() == [0, 1, 2]
    (chances,) = model.predict_proba([[2, 0]])
    assert (chances[0], chances.argmax()) == (0, 2)
    with pytest.raises(ValueError, match="label 7 is not in `classes`"):
        model.partial_fit(X[:2], [0, 7])
    assert model.predict_proba([[2, 0]]).tolist() == [chances.tolist()]
    assert model.partial_fit(X, Y).predict([[-2, 0]]).tolist() == [0]
    assert model.fit(X, Y + 5).classes_.tolist() == [5, 6, 7]


def test_without_them_a_class_may_come_later_and_a_row_may_have_no_label():
    model = GranuloClassifier().partial_fit(X[:3], [1.0, np.nan, 2.0])
    assert model.partial_fit(X[:2], [None, 0.0]).classes_.tolist() == [0, 1, 2]


def test_a_continuous_target_is_refused_in_any_batch():
    with pytest.raises(ValueError, match="continuous"):
        GranuloClassifier().fit(X, Y).partial_fit(X[:2], [1, 0.37])


@pytest.mark.parametrize("classes", [3, 15])
def test_every_class_has_a_probability_and_they_sum_to_one(classes):
    labels, online = (X[:, 0].argsort().argsort() * classes // len(X)).tolist(), ForRiver()
    table = GranuloClassifier().fit(X, labels).predict_proba(X)
    assert table.sum(axis=1) == pytest.approx(1, abs=1e-12)
    for (a, b), label in zip(X.tolist(), labels, strict=True):
        online.learn_one({"a": a, "b": b}, label)
    for a, b in X[:50].tolist():
        chances = online.predict_proba_one({"a": a, "b": b})
        assert (len(chances), sum(chances.values())) == (classes, pytest.approx(1, abs=1e-12))


def test_in_river_an_event_with_no_known_feature_gets_no_answer():
    model = ForRiver()
    for (a, _), label in zip(X.tolist(), Y.tolist(), strict=True):
        model.learn_one({"a": a}, label)
    assert (model.predict_one({"z": 1}), model.predict_proba_one({"z": 1})) == (None, {})
