"""The min-max networks, worked by hand with a span of 1."""

import pytest

from models.arrays import UNLABELLED, WITHHELD
from models.minmax.overlap import contracted, overlaps
from tests.support.arrays import feed, model_for


def fmm(columns=1, **settings):
    return model_for("fmm", columns, paper=True, span=1, **settings)


def sides(model, column=0):
    state = model.state()
    return [
        pytest.approx(side)
        for side in zip(state["boxes.low"][column], state["boxes.high"][column], strict=True)
    ]


def test_a_box_grows_until_the_size_limit():
    model = fmm(box_size=0.3)
    feed(model, [[0.1], [0.35], [0.45]], [0, 0, 0])
    assert sides(model) == [(0.1, 0.35), (0.45, 0.45)]


def test_the_limit_is_on_the_mean_side():
    model = fmm(2, box_size=0.3)
    feed(model, [[0.1, 0.1], [0.6, 0.15]], [0, 0])
    assert sides(model) == [(0.1, 0.6)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((0, 6, 4, 9), (0, 5, 5, 9)),
        ((4, 9, 0, 6), (5, 9, 0, 5)),
        ((0, 9, 1, 3), (3, 9, 1, 3)),
        ((0, 9, 6, 8), (0, 6, 6, 8)),
        ((1, 3, 0, 9), (1, 3, 3, 9)),
        ((6, 8, 0, 9), (6, 8, 0, 6)),
    ],
)
def test_each_overlap_is_contracted(before, after):
    assert overlaps(*map(float, before))
    assert contracted(*map(float, before)) == after


@pytest.mark.parametrize("ends", [(0, 4, 4, 9), (0, 3, 5, 9), (0, 4, 0, 9), (0, 9, 4, 4)])
def test_fmm_sees_no_overlap_at_a_shared_end_or_a_flat_side(ends):
    assert not overlaps(*map(float, ends))


def test_only_the_column_of_least_overlap_is_contracted():
    model = fmm(2, box_size=1)
    feed(model, [[0.1, 0.1], [0.5, 0.5], [0.9, 0.9], [0.4, 0.2]], [0, 0, 1, 1])
    assert sides(model, 0) == [(0.1, 0.45), (0.45, 0.9)]
    assert sides(model, 1) == [(0.1, 0.5), (0.2, 0.9)]


def test_between_touching_boxes_the_nearest_middle_decides():
    model = fmm(box_size=1)
    feed(model, [[0.0], [0.625], [0.75], [0.375]], [0, 0, 1, 1])
    assert feed(model, [[0.5]], [WITHHELD]).label.tolist() == [1]


def test_at_the_budget_the_longest_idle_box_gives_way():
    model = fmm(budget=2)
    feed(model, [[0.1], [0.5], [0.1], [0.9]], [0, 1, 0, 2])
    assert sides(model) == [(0.1, 0.1), (0.9, 0.9)]
    assert model.census().evicted == 1


def test_unlabelled_events_make_no_box():
    model = fmm()
    feed(model, [[0.1], [0.9]], [0, UNLABELLED])
    assert model.census().held == 1
