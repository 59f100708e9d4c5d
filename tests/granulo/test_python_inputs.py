"""The tables, values and labels that Python's libraries give."""

import pickle
from datetime import timedelta

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import granulo
from granulo.api.values import as_event
from granulo.producers.source import TableReading
from granulo.sklearn import GranuloClassifier
from tests.support.samples import unzipped

A, B = np.random.default_rng(0).normal(size=(2, 200))
FRAME, Y = pd.DataFrame({"a": A, "b": B}), A > 0
X = FRAME.to_numpy()
TIMES = pd.date_range("2024-01-01", periods=200, freq="5h")
LATE = TIMES.hour > 11
PAIRS = [[a, a + 1] for a in A.tolist()]


def fitted(rows, labels, **settings):
    model = granulo.Classifier(**settings)
    model.learn_many(rows, labels)
    return model


def chances(model, rows):
    return model.predict_proba_many(rows).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        Y[:, None],
        Y[:, None].tolist(),
        pd.DataFrame({"y": Y}),
        pl.DataFrame({"y": Y}),
        pa.array(Y),
        pa.chunked_array([Y]),
        [bool(y) if n % 2 == 0 or n < 9 else int(y) for n, y in enumerate(Y)],
    ],
)
def test_labels_may_be_any_column_and_equal_values_are_one_class(labels):
    model = fitted(FRAME, labels)
    assert repr(model.classes) == "[False, True]"
    assert chances(model, FRAME) == chances(fitted(FRAME, Y), FRAME)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_many(FRAME, X), r"one column.*\(200, 2\)"),
        (lambda m: m.learn_many(FRAME, FRAME), "one column"),
        (lambda m: m.learn_many(FRAME, list(X)), "row 0: label must be"),
        (lambda m: m.learn_one({"a": 1}, np.array([1])), "label must be"),
        (lambda m: m.predict_many(X), "expects 'a', 'b', and was given 'x1', 'x2'"),
        (lambda m: m.predict_many([{"a": 1}] * 5 + [{"a": 1e99}]), "row 5: feature 'a'"),
        (lambda m: m.predict_many([{"a": 1}] * 1030 + [{"a": "1e99"}] * 2), "row 1030: "),
        (lambda _: granulo.backtest(FRAME.assign(m=[1, "a"] * 100, y=Y)), "column 'm'"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted(FRAME, Y))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([np.float32(1), np.int64(2)], [1, 2]),
        (np.array([1.0, 2.0]), [1, 2]),
        ([np.nan, np.nan], None),
        (pd.Interval(0, 9), {"category": "(0, 9]"}),
        (timedelta(minutes=1), 60),
        (pd.Timedelta("1500ms"), 1.5),
        (np.timedelta64(5 * 10**9, "ns"), 5),
        (np.timedelta64("NaT", "s"), None),
    ],
)
def test_a_value_is_converted(value, expected):
    assert as_event({"v": value}, TableReading()) == {"features": {"v": expected}}


@pytest.mark.parametrize("value", [b"p", {"u": [1]}, 1j, [1, 2, 3], [2, 1], pd.Series([1]), X])
def test_an_unusable_value_is_refused(value):
    with pytest.raises(ValueError, match="feature 'v'"):
        granulo.Classifier().learn_one({"v": value}, 1)


COLUMNS = {
    "duration": pd.to_timedelta((A * 1000).astype(int), unit="ms"),
    "time of day": list(TIMES.time),
    "time as text": TIMES.astype(str),
    "markers": np.where(Y, "", "NA"),
    "numeric text": [f"{a:.1f}" for a in A],
    "bins": pd.cut(A, 4),
    "pairs": PAIRS,
}


@pytest.mark.parametrize(
    "frame",
    [
        *(pd.DataFrame({"v": column, "b": B}) for column in COLUMNS.values()),
        pl.DataFrame(
            {"v": [None, *PAIRS[1:]], "c": pl.Series(["p", "q"] * 100, dtype=pl.Categorical)}
        ),
        pa.table({"v": COLUMNS["duration"], "t": COLUMNS["numeric text"]}),
    ],
    ids=[*COLUMNS, "polars", "arrow"],
)
def test_a_table_is_learned_as_its_backtest_learns_it(frame):
    whole = nw.from_native(frame)
    whole = whole.with_columns(y=nw.new_series("y", Y, backend=whole.implementation))
    theirs, ours = granulo.backtest(whole.to_native(), label="y").model, fitted(frame, Y)
    assert ours.rules() == theirs.rules()
    assert chances(ours, frame) == chances(theirs, frame)
    assert chances(ours, frame) != chances(fitted(FRAME[["b"]], Y), FRAME[["b"]])


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME.assign(at=TIMES.astype(str)), {"time": "at"}),
        (FRAME.assign(at=TIMES.strftime("%m/%d/%Y %H:%M")), {}),
        (FRAME.assign(at=TIMES.as_unit("s").astype(int)), {}),
        (FRAME.assign(born=pd.Timestamp("1990-01-01"), at=TIMES), {"time": "at"}),
        (FRAME.set_index(TIMES.rename("at")), {"label": "y"}),
        (FRAME.assign(z=TIMES.hour // 6 * 10), {"category": "z"}),
        (FRAME.assign(z=[f"${h},000.50" for h in TIMES.hour + 1]), {"features": {"z": "number"}}),
        (FRAME.assign(z=LATE, id=range(200), raw=b"p", m=[1, "a"] * 100), {"ignore": "m"}),
    ],
)
def test_a_backtests_model_goes_on_reading_as_the_backtest_did(frame, options):
    whole = frame.assign(y=LATE)
    model = pickle.loads(pickle.dumps(granulo.backtest(whole[:100], **options).model))
    model.learn_many(whole[100:], LATE[100:])
    assert chances(model, frame) == chances(granulo.backtest(whole, **options).model, frame)
    assert (model.predict_many(frame) == LATE).mean() > 0.9


def test_a_pickle_of_the_last_release_keeps_its_columns_decimal_mark_and_unit():
    model = pickle.loads(unzipped("2-amounts.pickle"))
    frame = pd.DataFrame({"at": ["2024-03-01 10:00"] * 2, "z": ["1,5 €", "7,5 €"]})
    assert model.predict_many(frame).tolist() == [False, True]


def test_a_model_keeps_to_its_time_when_the_columns_come_in_another_order():
    frame = pd.DataFrame({"when": TIMES, "joined": TIMES[::-1] + pd.Timedelta("3h"), "b": B})
    model = pickle.loads(pickled := pickle.dumps(fitted(frame, LATE)))
    assert chances(model, frame.iloc[:, ::-1]) == chances(model, frame)
    assert (model.predict_many(frame) == LATE).mean() > 0.9
    model.save("m.granulo")
    assert chances(granulo.load("m.granulo"), frame.iloc[:, ::-1]) == chances(model, frame)
    assert pickled.count(b"granulo.") == 1  # it names no class but its own


def test_so_does_one_that_learns_dicts():
    rows = [{"when": when, "joined": TIMES[0]} for when in TIMES]
    fitted(rows, LATE).save("m.granulo")
    turned = [dict(reversed(row.items())) for row in rows]
    assert (granulo.load("m.granulo").predict_many(turned) == LATE).mean() > 0.9


def test_a_saved_file_keeps_the_order_of_days_and_months():
    frame = pd.DataFrame({"at": TIMES.strftime("%d/%m/%Y %H:%M")})
    (model := fitted(frame, LATE)).save("m.granulo")
    assert chances(granulo.load("m.granulo"), frame[:5]) == chances(model, frame)[:5]


@pytest.mark.parametrize(
    ("row", "label"), [({"a": 1e99}, 7), ({"a": b"p"}, 7), ({"a": 1}, [7]), ({"a": 1}, np.inf)]
)
def test_the_rows_before_a_refused_one_are_learned_and_no_others(row, label):
    model = granulo.Classifier()
    with pytest.raises(ValueError, match="row 2: "):
        model.learn_many([{"a": 1}, {"a": 2}, row, {"a": 3}], [0, 2, label, True])
    model.learn_one({"a": 4}, 1)
    assert (repr(model.classes), "3 events" in repr(model)) == ("[0, 1, 2]", True)


@pytest.mark.parametrize("table", [[], FRAME[:0], X[:0]])
def test_a_table_may_have_no_rows(table):
    (model := fitted(FRAME, Y)).learn_many(table, [])
    assert model.predict_many(table).shape == (0,)
    assert model.predict_proba_many(table).shape == (0, 2)


@pytest.mark.parametrize("labels", [Y, Y * 1, Y + 0.5, Y * 1.0, pd.Categorical(Y * 1)])
def test_a_backtests_model_has_the_frames_labels(labels):
    model = granulo.backtest(FRAME.assign(y=labels)).model
    expected = repr(np.unique(np.asarray(labels)).tolist())
    model.learn_one({"a": 1.0}, labels[0])
    model.save("m.granulo")
    assert repr(model.classes) == repr(granulo.load("m.granulo").classes) == expected


def test_a_class_keeps_its_type():
    FRAME.assign(y=Y * 1).to_csv("rows.csv", index=False)
    model = granulo.backtest("rows.csv").model
    model.learn_one({"a": 1.0}, 1)
    assert model.classes == ["0", "1"]


def test_a_column_may_be_named_by_an_integer():
    frame = pd.DataFrame({0: Y, 1: A, 2: B})
    assert granulo.backtest(frame, label=0, ignore=2).summary["features"] == ["1"]


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_the_estimator_matches_columns_by_position():
    expected = chances(fitted(FRAME, Y), FRAME)
    tables = [
        FRAME,
        pd.DataFrame(X),
        pl.from_pandas(FRAME),
        X.tolist(),
        np.asmatrix(X),
        sparse.coo_matrix(X),
    ]
    for first in tables:
        model = GranuloClassifier().fit(first, Y)
        for table in tables:
            assert model.predict_proba(table) == pytest.approx(np.array(expected), abs=2e-6)
        with pytest.raises(ValueError, match="expecting 2 features"):
            model.predict(X[:, 1:])
    assert model.fit(FRAME, Y).feature_names_in_.tolist() == ["a", "b"]
    assert model.fit(X[:, :1], Y).n_features_in_ == 1


def test_the_estimator_takes_a_sparse_encoding():
    shops = pd.DataFrame({"shop": list("abcd") * 50})
    pipeline = make_pipeline(OneHotEncoder(), GranuloClassifier())
    assert pipeline.fit(shops, shops["shop"] == "b").score(shops, shops["shop"] == "b") == 1
