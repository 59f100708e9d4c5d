"""What every model must do, under its defaults and under the paper's settings."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from granulo.models.arrays import NONE, UNLABELLED, WITHHELD
from granulo.models.catalogue import KINDS
from tests.support.arrays import blobs, copied_state, feed, indicators, model_for, numbers

PRESETS = [(kind, paper) for kind in KINDS for paper in (False, True)]


@pytest.fixture(params=PRESETS, ids=[f"{kind}{'-paper' * paper}" for kind, paper in PRESETS])
def new(request):
    kind, paper = request.param
    return partial(model_for, kind, paper=paper)


def untidy(events):
    """Drift, with gaps, intervals, hidden labels and wrong ones."""
    values, labels = blobs(events, drift=0.01)
    random = np.random.default_rng(1)
    values[random.random(values.shape) < 0.1] = np.nan
    high = values + random.choice([0, 0.5], size=values.shape)
    changed = random.random(events) < 0.3
    changed[:3] = False
    labels[changed] = random.choice([0, UNLABELLED, WITHHELD], size=changed.sum())
    return values, high, labels


def accuracy(predictions, labels, last):
    return (predictions.label == labels)[-last:].mean()


def test_the_first_event_gets_no_prediction(new):
    predictions = feed(new(2), [[1, 2], [1, 2]], [0, 0])
    assert predictions.label.tolist() == [NONE, 0]
    assert predictions.granule[0] == NONE


def test_it_learns_separate_classes(new):
    values, labels = blobs(1000)
    assert accuracy(feed(new(3), values, labels), labels, last=500) > 0.9


def test_it_predicts_before_it_sees_the_label(new):
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(3000, 3)), random.integers(2, size=3000)
    assert accuracy(feed(new(3), values, labels), labels, last=3000) == pytest.approx(0.5, abs=0.04)


def test_batch_boundaries_and_restarts_change_nothing(new):
    low, high, labels = untidy(1500)
    unbroken = new(3, budget=40)
    expected = feed(unbroken, low, labels, high=high)

    model, pieces = new(3, budget=40), []
    for start, end in pairwise([0, 1, 2, 3, 10, 11, 99, 100, 101, 640, 1499, 1500]):
        seen = int(labels[:end].max()) + 1
        rows = slice(start, end)
        pieces.append(feed(model, low[rows], labels[rows], high=high[rows], classes=seen))
        state, model = copied_state(model), new(3, budget=40)
        model.restore(state)

    assert_equal([np.concatenate(field) for field in zip(*pieces, strict=True)], list(expected))
    assert_equal(model.state(), unbroken.state())


def test_predicting_changes_nothing(new):
    values, labels = blobs(400)
    model = new(3)
    feed(model, values[:300], labels[:300])
    before = copied_state(model)
    feed(model, values[300:], [WITHHELD] * 100)
    assert_equal(model.state(), before)


def test_units_do_not_matter(new):
    values, labels = blobs(1000)
    rescaled = values * [2**-20, 1, 2**20]  # powers of two scale exactly
    assert_array_equal(feed(new(3), rescaled, labels).label, feed(new(3), values, labels).label)


def test_a_large_offset_loses_no_accuracy(new):
    values, labels = blobs(1000)
    plain, shifted = (
        accuracy(feed(new(3), v, labels), labels, 900) for v in (values, values + 1e9)
    )
    assert shifted == pytest.approx(plain, abs=0.005)


def test_a_wild_unlabelled_value_is_flagged_and_leaves_no_trace(new):
    values, labels = blobs(600)
    model = new(3)
    feed(model, values[:300], labels[:300])
    assert feed(model, [[200_000, 0, 0]], [UNLABELLED]).outlier.all()
    later = feed(model, values[300:], labels[300:])
    assert_array_equal(later.label, feed(new(3), values, labels).label[300:])


@pytest.mark.parametrize("position", [0, 1, 2, 5, 300])
def test_a_wild_labelled_value_does_not_flatten_the_scale(new, position):
    values, labels = blobs(1000)
    values[position, 0] = 1e30
    assert accuracy(feed(new(3), values, labels), labels, last=500) > 0.88


def test_old_granules_keep_their_meaning_when_the_range_grows(new):
    values, labels = blobs(400)
    model = new(3)
    feed(model, values, labels)
    assert feed(model, [[500, 0, 0], [-300, 0, 0]], [1, 0]).outlier.all()
    assert feed(model, [[0, 0, 0], [6, 0, 0], [0, 0, 6]], [WITHHELD] * 3).label.tolist() == [
        0,
        1,
        2,
    ]


def test_a_constant_column_may_start_to_vary(new):
    values, labels = blobs(400)
    values[:, 1] = np.where(np.arange(400) < 200, 7, 8)
    predictions = feed(new(3), values, labels)
    assert accuracy(predictions, labels, last=150) > 0.85
    assert np.isfinite(predictions.outlier_score).all()


def test_missing_values_are_learned_around(new):
    values, labels = blobs(1000, columns=4)
    values[:, 1] = np.nan
    values[::2, 2] = np.nan
    values[500] = np.nan
    predictions = feed(new(4), values, labels)
    assert accuracy(predictions, labels, last=600) > 0.88
    assert predictions.label[500] != NONE
    assert np.isfinite(predictions.outlier_score).all()


def test_intervals_are_learned(new):
    values, labels = blobs(1000)
    predictions = feed(new(3), values - 0.2, labels, high=values + 0.2)
    assert accuracy(predictions, labels, last=500) > 0.88


@pytest.mark.parametrize("indicator", [False, True])
def test_a_column_that_comes_later_is_learned(new, indicator):
    random = np.random.default_rng(0)
    noise, labels = random.normal(size=(1500, 1)), random.integers(2, size=1500)
    model = new(1, budget=50)
    feed(model, noise[:100], labels[:100])
    model.open_columns((indicators if indicator else numbers)([1]))
    predictions = feed(model, np.column_stack([noise, labels])[100:], labels[100:])
    assert accuracy(predictions, labels[100:], last=300) > 0.8  # chance is 0.5


def test_events_before_any_column_are_answered(new):
    model = new(0)
    assert feed(model, np.empty((3, 0)), [0, 0, 0]).label.tolist() == [NONE, 0, 0]
    model.open_columns(numbers([0]))
    assert feed(model, [[1.0]], [0]).label.tolist() == [0]


def test_an_endless_noisy_stream_stays_within_the_budget(new):
    random = np.random.default_rng(0)
    model = new(3, budget=20)
    values = random.normal(size=(6000, 3)) + np.arange(6000)[:, None] / 100
    for rows in np.split(values, 6):
        feed(model, rows, random.integers(3, size=len(rows)))
        size = sum(array.nbytes for array in model.state().values())
        assert size <= model.most_bytes(3, 3) + 1000  # it leaves out a few counters
    assert 0 < model.counts().held <= 20


def test_the_deciding_granule_is_a_rule_of_the_predicted_class(new):
    values, labels = blobs(600)
    model = new(3)
    feed(model, values[:500], labels[:500])
    predictions = feed(model, values[500:], [WITHHELD] * 100)
    rules = model.rules()
    label_of = {rule.granule: rule.label for rule in rules}
    assert [label_of[granule] for granule in predictions.granule] == predictions.label.tolist()
    assert len(label_of) == model.counts().held
    for rule in rules:
        corners = [rule.support_low, rule.core_low, rule.core_high, rule.support_high]
        assert (np.diff(corners, axis=0) >= 0).all()
