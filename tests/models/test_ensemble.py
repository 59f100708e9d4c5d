"""What the ensemble does beyond what every model must."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from granulo.models.arithmetic import exp, log
from granulo.models.arrays import NONE, UNLABELLED, WITHHELD
from granulo.models.ensemble.granular.ranking import FEW_LABELS, least_by_label, least_slots
from granulo.producers.synthetic.gaussians import RotatingGaussians
from tests.support.arrays import blobs, categories, copied_state, feed, model_for


def ensemble(columns, **settings):
    return model_for("ensemble", columns, **settings)


def hits(values, labels, shown=None, **settings):
    """Whether each prediction was right, when the model is given the `shown` labels."""
    model = ensemble(values.shape[1], **settings)
    return feed(model, values, labels if shown is None else shown).label == labels


def chessboard(events, squares=4, columns=2, seed=0):
    """Classes that no line or centre tells apart. Columns past the second are noise."""
    values = np.random.default_rng(seed).random((events, columns))
    return values, (values[:, :2] * squares).astype(int).sum(axis=1) % 2


def first_labels(labels, count):
    return np.where(np.arange(len(labels)) < count, labels, UNLABELLED)


def test_it_learns_a_boundary_of_many_pieces():
    assert hits(*chessboard(4000))[2000:].mean() > 0.9


def test_it_learns_a_plane_through_many_columns():
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 30))
    labels = (values @ random.normal(size=30) > 0).astype(int)
    assert hits(values, labels)[1500:].mean() > 0.93


def test_it_finds_the_columns_that_matter():
    assert hits(*chessboard(4000, squares=2, columns=20))[2000:].mean() > 0.93


def test_heavy_tails_do_not_drown_the_other_columns():
    values, labels = chessboard(3000, squares=2)
    noise = np.random.default_rng(1).standard_cauchy((3000, 5))
    assert hits(np.column_stack([values, noise]), labels)[1500:].mean() > 0.93


def test_constant_and_empty_columns_change_nothing():
    values, labels = chessboard(1500)
    idle = np.tile([7.0, np.nan], (1500, 5))
    assert_array_equal(hits(np.column_stack([values, idle]), labels), hits(values, labels))


@pytest.mark.parametrize(("factor", "shift"), [(1e-60, 0), (1e29, 0), (-3.7, 0), (1, 1e9)])
def test_a_column_may_be_in_any_units(factor, shift):
    values, labels = chessboard(4000)
    changed = values * [factor, 1] + [shift, 0]
    assert hits(changed, labels).mean() == pytest.approx(hits(values, labels).mean(), abs=0.005)


def test_a_column_that_jumps_far_away_keeps_its_precision():
    values, labels = chessboard(5000, squares=2)
    values[1000:, 0] += 1e12
    assert hits(values, labels)[4000:].mean() > 0.9


def test_state_and_probability_stay_finite_among_huge_and_tiny_values():
    random = np.random.default_rng(0)
    values = random.choice([-1e30, -1, 0, 1e-300, 1e-30, 1, 1e30], size=(2000, 4))
    values[:1000, 0] = random.normal(size=1000) * 1e-40
    model = ensemble(4)
    predictions = feed(model, values, random.integers(3, size=2000))
    assert ((predictions.probability[1:] > 0) & (predictions.probability[1:] <= 1)).all()
    state = model.state()
    assert np.isfinite(state.pop("binning.edges")[:, :-1]).all()
    assert all(np.isfinite(array).all() for array in state.values())


def test_a_rule_says_0_where_its_events_had_0():
    labels = np.random.default_rng(0).integers(2, size=300)
    model = ensemble(1)
    feed(model, 7.3 * (1 - np.r_[0, labels])[:, None], np.r_[0, labels])
    assert {rule.core_low[0] for rule in model.rules() if rule.label == 1} == {0}


def test_forgetting_speeds_recovery_when_the_classes_swap():
    values, labels = chessboard(4000, squares=3)
    labels[3000:] = 1 - labels[3000:]
    forgetting, keeping = (hits(values, labels, forget_on_drift=on) for on in (True, False))
    assert_array_equal(forgetting[:3000], keeping[:3000])
    assert forgetting[3000:3400].mean() > keeping[3000:3400].mean() + 0.05
    assert forgetting[3500:].mean() > 0.88


def test_it_follows_classes_that_move():
    assert hits(*blobs(3000, drift=0.05))[500:].mean() > 0.97


def test_a_new_class_is_known_after_a_few_events():
    values, labels = blobs(2000)
    kept = (labels < 2) | (np.arange(2000) > 1500)
    right = hits(values[kept], labels[kept])[labels[kept] == 2]
    assert right[5:].mean() > 0.95


def test_the_order_of_the_classes_hardly_matters():
    values, labels = blobs(1000)
    values += np.random.default_rng(1).normal(0, 2, values.shape)
    renamed = np.array([2, 0, 1])[labels]
    assert hits(values, renamed).mean() == pytest.approx(hits(values, labels).mean(), abs=0.01)


def test_room_for_more_classes_changes_nothing():
    values, labels = chessboard(1000)
    tight, roomy = ensemble(2), ensemble(2)
    assert_equal(feed(tight, values, labels, classes=2), feed(roomy, values, labels, classes=50))
    assert_array_equal(tight.state()["classes.slow"], roomy.state()["classes.slow"])


def test_labels_may_come_late():
    values, labels = chessboard(3000, squares=3)
    model, right = ensemble(2), []
    for rows in np.split(np.arange(3000), 30):
        right.append(feed(model, values[rows], [WITHHELD] * 100).label == labels[rows])
        feed(model, values[rows], labels[rows])
    assert np.mean(right[15:]) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_self_labelling_follows_classes_that_turn_after_the_labels_stop(seed):
    source = RotatingGaussians(quarter_turn=1500)
    values, labels = source.draw(np.random.default_rng(seed), np.arange(2200))
    on, off = (
        hits(values, labels, first_labels(labels, 200), self_label=on)[200:].mean()
        for on in (True, False)
    )
    assert on > 0.93
    assert on > off + 0.1


def test_classes_that_are_not_clusters_never_label_themselves():
    values, labels = chessboard(5000, squares=3)
    model = ensemble(2)
    feed(model, values[:1000], labels[:1000])
    made = model.counts().made
    predictions = feed(model, values[1000:], [UNLABELLED] * 4000)
    assert model.counts().made == made
    assert (predictions.label == labels[1000:])[-1000:].mean() > 0.9


def rare_faults(events):
    """One event in twenty is a fault, and all of them slowly move."""
    random = np.random.default_rng(0)
    labels = (random.random(events) < 0.05).astype(int)
    values = random.normal(size=(events, 3)) + 2.5 * labels[:, None] * [1, 1, 0]
    values[:, 0] += np.arange(events) / 5000
    return values, labels


def halves_of_a_cube(events):
    values = np.random.default_rng(0).random((events, 10))
    return values, (values.sum(axis=1) > 5).astype(int)


@pytest.mark.parametrize("draw", [rare_faults, halves_of_a_cube])
def test_a_pause_in_labels_does_no_harm_where_the_centres_would_wander(draw):
    values, labels = draw(8000)
    on, off = (
        hits(values, labels, first_labels(labels, 1500), self_label=on)[1500:].mean()
        for on in (True, False)
    )
    assert on > off - 0.005 > 0.85


def gain_among_scarce_labels(values, labels):
    shown = np.where(np.random.default_rng(99).random(len(labels)) < 0.05, labels, UNLABELLED)
    on, off = (hits(values, labels, shown, self_label=on).mean() for on in (True, False))
    return on - off


def test_among_scarce_labels_unlabelled_events_cost_little_when_nothing_moves():
    gains = [gain_among_scarce_labels(*chessboard(10_000, 3, seed=seed)) for seed in range(8)]
    assert np.mean(gains) > -0.005


def test_among_scarce_labels_unlabelled_events_help_to_follow_moving_classes():
    assert gain_among_scarce_labels(*blobs(10_000, drift=0.03)) > 0.02


def test_without_self_labelling_an_unlabelled_event_moves_no_granule():
    values, labels = blobs(600)
    model = ensemble(3, self_label=False)
    feed(model, values[:300], labels[:300])
    before = copied_state(model)["granules.centroid"]
    feed(model, values[300:], [UNLABELLED] * 300)
    assert_array_equal(model.state()["granules.centroid"], before)


def test_unlabelled_events_make_no_class():
    values, _ = blobs(100)
    model = ensemble(3)
    assert (feed(model, values, [UNLABELLED] * 100).label == NONE).all()
    assert model.rules() == []


def test_a_slot_given_to_another_category_starts_afresh():
    labels = np.random.default_rng(0).integers(2, size=600)
    model = ensemble(1)
    model.open_columns(categories([1]))
    feed(model, np.column_stack([np.ones(300), labels[:300]]), labels[:300])
    assert {slot for rule in model.rules() for slot in rule.categories[1]} == {0, 1}
    model.learner.forget_category(1, 1)
    assert {slot for rule in model.rules() for slot in rule.categories[1]} == {0}
    later = feed(model, np.column_stack([np.ones(300), 1 - labels[300:]]), labels[300:])
    assert (later.label == labels[300:])[30:].mean() > 0.95


def test_rules_are_in_the_users_units_and_the_strongest_is_typical():
    values, labels = blobs(1500)
    model = ensemble(3)
    feed(model, values * 100 + 1e9, labels)
    rules = model.rules()
    centres = np.array([[0, 0, 0], [600, 0, 0], [0, 0, 600]]) + 1e9
    assert_allclose(rules[0].core_low, centres[rules[0].label], rtol=0, atol=150)
    assert rules[0].strength > 20 * rules[-1].strength > 0


def test_a_rule_holds_the_interval_that_made_it():
    model = ensemble(2)
    feed(model, [[10, np.nan]], [0], high=[[14, np.nan]])
    rule = model.rules()[0]
    corners = np.array([rule.support_low, rule.core_low, rule.support_high])
    assert_allclose(corners, [[10, np.nan], [12, np.nan], [14, np.nan]])


@pytest.mark.parametrize("budget", [1, 2, 4, 5, 50])
def test_any_budget_is_kept_with_distinct_ids(budget):
    values, labels = blobs(500)
    model = ensemble(3, budget=budget)
    assert (feed(model, values, labels).label == labels)[250:].mean() > 0.9
    assert len({rule.granule for rule in model.rules()}) == model.counts().held == budget


@pytest.mark.parametrize("classes", [FEW_LABELS, FEW_LABELS + 1])
@pytest.mark.parametrize("count", [8, 99, 1024, 1025])
@pytest.mark.parametrize("step", [0.1, 1e-6, 0])  # far apart, too close for 32 bits, and equal
def test_granules_rank_as_in_a_stable_sort(classes, count, step):
    random = np.random.default_rng(0)
    distances = np.float32(1 + step * random.integers(10 * count, size=count))
    labels = random.integers(classes - 1, size=count)
    labels[distances.argmax()] = classes - 1
    order, leading, least = np.argsort(distances, kind="stable"), *np.empty((2, 8), np.int64)

    least_slots(distances, np.empty(count, np.uint32), leading)
    least_by_label(distances, labels, leading, least[:classes])
    assert_array_equal(leading, order[:8])
    assert least[:classes].tolist() == [
        [*order[labels[order] == c], NONE][0] for c in range(classes)
    ]


def test_exp_and_log_are_close_to_the_true_ones():
    for value in (1e-9, 0.02, 0.5, 0.71, 1.0, 1.41, 4.0, 10.0):
        assert (exp(-value), exp(value)) == pytest.approx(np.exp([-value, value]), rel=0.001)
        assert log(value) == pytest.approx(math.log(value), abs=1e-7)
    assert exp(-math.inf) == 0
