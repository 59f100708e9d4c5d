"""Each of eGNN's mechanisms, worked by hand with a span of 1."""

from itertools import islice

import numpy as np
import pytest

from granulo.models.arrays import UNLABELLED, WITHHELD
from granulo.models.egnn.activation import nullnorm
from granulo.models.egnn.settings import Norms
from granulo.producers.synthetic.gaussians import NewClass, RotatingGaussians
from tests.support.arrays import feed, model_for


def egnn(columns=1, **settings):
    """As published, but with granules 0.2 wide that neither merge nor age unless asked to."""
    plain = {"span": 1, "width": 0.2, "merge_distance": 0, "idle_steps": 0}
    return model_for("egnn", columns, paper=True, **plain | settings)


def trapezoid(model, slot=0, column=0):
    return [model.state()[f"granules.{corner}"][column, slot] for corner in "abcd"]


def values(model, name):
    return model.state()[f"granules.{name}"].tolist()


def test_a_new_granule_is_a_triangle_of_the_current_width():
    model = egnn()
    feed(model, [[0.5]], [0])
    assert trapezoid(model) == pytest.approx([0.4, 0.5, 0.5, 0.6])


def test_an_interval_becomes_the_core_and_may_widen_the_support():
    model = egnn(2)
    feed(model, [[0.45, 0.1]], [0], high=[[0.55, 0.9]])
    assert trapezoid(model, column=0) == pytest.approx([0.4, 0.45, 0.55, 0.6])
    assert trapezoid(model, column=1) == pytest.approx([0.1, 0.1, 0.9, 0.9])


def test_samples_of_its_class_widen_the_core_within_the_support():
    model = egnn()
    feed(model, [[0.5], [0.45], [0.58]], [0, 0, 0], high=[[0.5], [0.45], [0.7]])
    assert trapezoid(model) == pytest.approx([0.4, 0.45, 0.6, 0.6])
    assert model.counts().held == 1


def test_another_class_pulls_the_support_in():
    model = egnn()
    feed(model, [[0.5], [0.57], [0.42]], [0, 1, 2])
    assert trapezoid(model) == pytest.approx([0.42, 0.5, 0.5, 0.57])


def test_another_class_in_the_core_lowers_the_weight():
    model = egnn(2)
    feed(model, [[0.5, 0.5], [0.5, 0.55]], [0, 1])
    assert model.state()["granules.weight"][:, 0] == pytest.approx([0.9, 1])


def test_a_partial_match_raises_the_neutral_element_so_the_next_is_taken_in():
    model = egnn(2)
    feed(model, [[0.5, 0.5], [0.5, 0.9]], [0, 0])
    assert values(model, "neutral") == pytest.approx([0.1, 0])
    feed(model, [[0.55, 0.1]], [0])
    assert model.counts().held == 2
    assert trapezoid(model) == pytest.approx([0.4, 0.5, 0.55, 0.6])


@pytest.mark.parametrize(("with_neutral", "expected"), [(False, 1), (True, 0)])
def test_the_neutral_element_counts_in_prediction_only_if_asked(with_neutral, expected):
    model = egnn(2, predict_with_neutral=with_neutral)
    feed(model, [[0.5, 0.5], [0.5, 0.9], [0.8, 0.0]], [0, 0, 1])
    assert feed(model, [[0.58, 0.0]], [WITHHELD]).label.tolist() == [expected]


@pytest.mark.parametrize(
    ("norms", "above", "below"),
    [(Norms.MIN_MAX, 0.75, 0.4), (Norms.PRODUCT, 0.7, 0.45), (Norms.LUKASIEWICZ, 0.65, 0.5)],
)
def test_the_nullnorm(norms, above, below):
    assert nullnorm(norms, 0.5, 0.75, 0.9) == pytest.approx(above)
    assert nullnorm(norms, 0.5, 0.25, 0.4) == pytest.approx(below)
    assert nullnorm(norms, 0.5, 0.25, 0.9) == 0.5


@pytest.mark.parametrize(("norms", "expected"), [("min_max", 0), ("product", 1)])
def test_the_norm_decides_between_even_and_uneven_matches(norms, expected):
    model = egnn(2, norms=norms, neutral_growth=0)
    state = feed(model, [[0.5, 0.5], [0.9, 0.9]], [0, 1]) and model.state()
    for corner, offset in zip("abcd", (-0.1, 0, 0, 0.1), strict=True):
        state[f"granules.{corner}"][:, 1] = np.array([0.54, 0.595]) + offset
    # Memberships of (0.6, 0.6) against (1, 0.45).
    assert feed(model, [[0.54, 0.54]], [WITHHELD]).label.tolist() == [expected]


def test_where_nothing_fires_the_nearest_centre_decides():
    model = egnn()
    feed(model, [[0.1], [0.9]], [0, 1])
    assert feed(model, [[0.45], [0.55]], [WITHHELD] * 2).label.tolist() == [0, 1]


@pytest.mark.parametrize(("step", "width"), [(1.0, 0.2 * (1 + 10 / 10)), (0.0, 0.2 * (1 - 1 / 10))])
def test_the_width_follows_the_number_of_creations(step, width):
    model = egnn(period=10, outlier_distance=0)
    feed(model, step * np.arange(10)[:, None], [0] * 10)
    assert model.state()["progress.width"] == pytest.approx(width)


def test_close_granules_of_one_class_merge():
    model = egnn(merge_distance=0.15)
    feed(model, [[0.5], [0.62], [0.7]], [0, 0, 1])
    assert values(model, "label") == [0, 1]
    assert trapezoid(model) == pytest.approx([0.46, 0.56, 0.56, 0.66])


def test_the_granule_cap_merges_the_closest_pair_or_else_drops_one():
    model = egnn(granule_cap=2)
    feed(model, [[0.0], [0.9], [0.6]], [0, 0, 0])
    assert values(model, "b") == [pytest.approx([0, 0.75])]
    feed(model, [[2.0], [3.0]], [1, 2])
    assert values(model, "label") == [1, 2]


def test_the_class_cap_makes_the_later_of_the_closest_classes_an_alias():
    model = egnn(class_cap=2)
    feed(model, [[0.0], [0.9], [0.6], [2.0]], [0, 1, 2, 2])
    assert values(model, "label") == [0, 1, 1, 1]


def test_an_isolated_granule_is_dropped_unless_it_is_the_last_of_its_class():
    model = egnn(period=4, outlier_distance=5)
    feed(model, [[0.0], [0.5], [20.0], [-20.0]], [0, 0, 0, 1])
    assert values(model, "b") == [pytest.approx([0, 0.5, -20])]


def test_an_idle_granule_is_pruned_after_32_steps():
    model = egnn(idle_steps=2)
    feed(model, [[0.1]] + [[0.9]] * 31, [0] + [1] * 31)
    assert values(model, "vitality") == pytest.approx([0.9**15, 1])
    feed(model, [[0.9]], [1])
    assert values(model, "label") == [1]


def test_an_active_granule_recovers():
    model = egnn(idle_steps=2)
    feed(model, [[0.1], [0.9], [0.9], [0.1]], [0, 1, 1, 0])
    assert values(model, "vitality")[0] == pytest.approx(0.99)


@pytest.mark.parametrize(
    ("policy", "steps", "labels"),
    [("never", 2, [0, 1]), ("uncontested", 3, [0, 1]), ("always", 4, [0, 1, 1])],
)
def test_unlabelled_events_take_the_nearest_class(policy, steps, labels):
    model = egnn(pre_label=policy)
    feed(model, [[0.3], [0.1], [0.9], [0.15], [0.6]], [UNLABELLED, 0, 1, UNLABELLED, UNLABELLED])
    assert model.state()["progress.step"] == steps
    assert values(model, "label") == labels


@pytest.mark.parametrize(
    ("generator", "accuracy", "granules"), [(RotatingGaussians, 0.857, 6.3), (NewClass, 0.905, 7.3)]
)
def test_the_paper_preset_on_the_papers_experiments(generator, accuracy, granules):
    results = []
    for seed in range(100):
        model = model_for("egnn", 2, paper=True, span=10)
        for features, labels in islice(generator(seed=seed).draws(), 2):
            right = feed(model, features, labels).label == labels
        results.append((right.mean(), model.counts().held))
    assert np.mean(results, axis=0).tolist() == [
        pytest.approx(accuracy, abs=0.02),
        pytest.approx(granules, abs=0.5),
    ]
