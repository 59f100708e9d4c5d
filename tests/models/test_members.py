"""The ensemble's additive model and trees, and how the mix treats its members."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from granulo.models.arrays import WITHHELD
from granulo.models.ensemble.binning import BINS, MISSING
from granulo.models.ensemble.mix import ADDITIVE, GRANULES, TREES
from granulo.models.ensemble.trees.splitting import packed, split_category, split_number
from tests.support.arrays import blobs, categories, copied_state, feed, model_for

UNIT = 2.0**22


def chance_of_1(predictions):
    return np.where(predictions.label == 1, predictions.probability, 1 - predictions.probability)


def weak_signals(events, columns=30, intercept=-2.5, seed=0):
    """Skewed columns, of which six each say a little. Also returns the true logits."""
    random = np.random.default_rng(seed)
    normal = random.normal(size=(events, columns))
    logits = intercept + 0.5 * normal[:, :6].sum(axis=1)
    labels = random.random(events) < 1 / (1 + np.exp(-logits))
    return np.exp(2 * normal), labels.astype(int), logits


def bins_in(mask):
    return [found for found in range(BINS) if int(mask) >> found & 1]


def test_weak_signals_in_skewed_columns_are_ranked_nearly_as_well_as_they_can_be():
    values, labels, logits = weak_signals(12_000)
    model = model_for("ensemble", 30)
    chances = chance_of_1(feed(model, values, labels))[6000:]
    assert (
        roc_auc_score(labels[6000:], chances) > roc_auc_score(labels[6000:], logits[6000:]) - 0.025
    )
    assert chances.mean() == pytest.approx(labels[6000:].mean(), abs=0.01)
    assert model.state()["rest.is_awake"][[ADDITIVE, GRANULES]].tolist() == [True, False]


def test_a_rare_class_in_a_thin_tail_is_found():
    values = np.random.default_rng(0).lognormal(size=(20_000, 4))
    labels = (values[:, 0] > np.quantile(values[:, 0], 0.995)).astype(int)
    predicted = feed(model_for("ensemble", 4), values, labels).label[10_000:]
    assert (predicted & labels[10_000:]).sum() > 0.75 * (predicted | labels[10_000:]).sum()


def test_that_a_value_is_missing_can_be_the_signal():
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(2000, 3)), random.integers(2, size=2000)
    values[labels == 1, 0] = np.nan
    assert (feed(model_for("ensemble", 3), values, labels).label == labels)[500:].mean() > 0.99


def test_trees_rest_where_the_latest_events_say_it_all():
    values, labels = blobs(2500, drift=0.3)
    model = model_for("ensemble", 3)
    feed(model, values[:2200], labels[:2200])
    before = copied_state(model)
    assert (feed(model, values[2200:], labels[2200:]).label == labels[2200:]).mean() > 0.9
    assert before["rest.is_awake"][[TREES, GRANULES]].tolist() == [False, True]
    assert model.state()["schedule.trees"] == before["schedule.trees"]


def test_streams_that_run_in_step_grow_trees_and_move_bins_at_different_labels():
    states = []
    for seed in range(20):
        values, labels, _ = weak_signals(2000, columns=6, seed=seed)
        feed(model := model_for("ensemble", 6), values, labels)
        states.append(model.state())
    for name in ("schedule.next_tree", "schedule.next_binning"):
        assert max(Counter(state[name].item() for state in states).values()) <= 4


@pytest.mark.parametrize("intercept", [0, -3])
def test_when_half_the_signals_turn_round_it_soon_recovers_from_a_long_past(intercept):
    values, labels, logits = weak_signals(26_000, intercept=intercept)
    values[20_000:, :3] = 1 / values[20_000:, :3]
    model = model_for("ensemble", 30)
    feed(model, values[:20_000], labels[:20_000])
    assert not model.state()["rest.is_awake"][GRANULES]
    chances = chance_of_1(feed(model, values[20_000:], labels[20_000:]))
    best = roc_auc_score(labels[23_000:], logits[23_000:])
    assert roc_auc_score(labels[23_000:], chances[3000:]) > best - 0.1


def test_neither_a_burst_of_the_rare_class_nor_a_lull_is_a_reason_to_forget():
    values, labels, logits = weak_signals(8000, columns=6)
    labels[4000:4400] = np.random.default_rng(1).random(400) < 1 / (
        1 + np.exp(-3 - logits[4000:4400])
    )
    labels[6000:7500] = 0
    model = model_for("ensemble", 6)
    feed(model, values, labels)
    assert (model.state()["window.weight"][:8000] == 1).all()


def test_a_full_window_keeps_the_rare_class_longer_and_its_probability_right():
    values, labels, _ = weak_signals(30_000, columns=6, intercept=-5.5)
    model = model_for("ensemble", 6)
    model.learner.set_horizon(2048)
    chances = chance_of_1(feed(model, values, labels))[10_000:]
    kept, weights = model.state()["window.label"], model.state()["window.weight"]
    assert kept.mean() > 3 * labels.mean()
    assert np.average(kept, weights=weights) == pytest.approx(labels.mean(), rel=0.25)
    assert chances.mean() == pytest.approx(labels[10_000:].mean(), rel=0.25)


def test_the_windows_scores_stay_those_of_the_trees():
    random = np.random.default_rng(0)
    model = model_for("ensemble", 2)
    model.open_columns(categories([2]))
    model.learner.set_horizon(512)
    for _ in range(6):
        numbers, category = random.normal(size=(300, 2)), random.integers(4, size=300)
        labels = (numbers[:, 0] > 0) + (category == 1) + random.integers(2, size=300)
        feed(model, np.column_stack([numbers, category - 1]), labels, classes=4)
        model.learner.forget_category(2, 0)
    state = model.state()
    leaves = np.ones((512, len(state["forest.mask"])), int)
    trees, rows = np.arange(leaves.shape[1]), np.arange(512)[:, None]
    for _ in range(4):
        bins = state["window.bins"][rows, state["forest.input"][trees, leaves]]
        leaves = 2 * leaves + (state["forest.mask"][trees, leaves] >> bins & 1).astype(int)
    expected = state["forest.value"][trees, leaves].sum(axis=1)
    assert abs(expected).max() > 1
    assert_allclose(state["window.scores"].T, expected, atol=1e-3)


def test_more_classes_than_the_trees_tell_apart_are_all_learned():
    random = np.random.default_rng(0)
    labels = random.integers(50, size=3000)
    values = random.normal(size=(50, 8))[labels] + random.normal(0, 0.1, (3000, 8))
    model = model_for("ensemble", 8)
    feed(model, values[:2500], labels[:2500], classes=50)
    later = feed(model, values[2500:], [WITHHELD] * 500, classes=50)
    assert (later.label == labels[2500:]).mean() > 0.99


def sums_of(slopes):
    sums = np.zeros(BINS, np.int64)
    for found, (gradient, curvature) in slopes.items():
        sums[found] = packed(float(gradient), float(curvature), UNIT)
    return sums


def test_a_number_is_split_where_the_gradient_turns_and_its_gaps_go_with_their_like():
    sums = sums_of({3: (-4, 2), 5: (-5, 2), 9: (6, 2), 20: (3, 2), MISSING: (-4, 2)})
    gain, mask = split_number(sums, UNIT, np.empty(BINS, np.int64))
    assert bins_in(mask) == [*range(6, MISSING)]
    assert gain == pytest.approx(13**2 / 6.5 + 9**2 / 4.5 - 4**2 / 10.5)


@pytest.mark.parametrize(("curvature", "right"), [(1, range(4)), (3, range(4, MISSING))])
def test_a_gap_that_no_row_had_follows_the_majority(curvature, right):
    sums = sums_of({3: (-4, curvature), 9: (6, 2)})
    assert bins_in(split_number(sums, UNIT, np.empty(BINS, np.int64))[1]) == [*right]


def test_categories_are_grouped_by_their_gradients_whatever_their_order():
    sums = sums_of(dict(enumerate([(-40, 20), (50, 20), (-45, 20), (55, 20), (-50, 20)])))
    _, mask = split_category(sums, UNIT, *np.empty((2, BINS), np.int64), np.empty(BINS))
    assert bins_in(mask) == [1, 3]
