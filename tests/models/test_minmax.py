"""The min-max networks, worked by hand with a span of 1."""

from functools import partial

import pytest

from granulo.models.arrays import UNLABELLED, WITHHELD
from granulo.models.minmax.overlap import contracted, overlaps
from granulo.models.minmax.settings import Overlap
from tests.support.arrays import feed, model_for


def published(kind, columns=1, **settings):
    return model_for(kind, columns, paper=True, span=1, **settings)


fmm = partial(published, "fmm")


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


def test_efmm_limits_every_side():
    model = published("efmm", 2, box_size=0.3)
    feed(model, [[0.1, 0.1], [0.6, 0.15], [0.35, 0.4]], [0, 0, 0])
    assert sides(model) == [(0.1, 0.1), (0.35, 0.6)]


@pytest.mark.parametrize(
    ("kind", "after"),
    [("efmm", [(0, 0.25), (0.5, 0.5), (0.35, 0.35)]), ("knefmm", [(0, 0.25), (0.35, 0.5)])],
)
def test_only_knefmm_tries_the_next_box_when_the_best_is_full(kind, after):
    model = published(kind, box_size=0.3)
    feed(model, [[0.0], [0.25], [0.5], [0.35]], [0] * 4)
    assert sides(model) == after


# The grown side and then the other, before and after.
FMM_CASES = {
    "1: below": ((0, 6, 4, 9), (0, 5, 5, 9)),
    "2: above": ((4, 9, 0, 6), (5, 9, 0, 5)),
    "7: around, at its bottom": ((0, 9, 1, 3), (3, 9, 1, 3)),
    "7: around, at its top": ((0, 9, 6, 8), (0, 6, 6, 8)),
    "8: within, at the bottom": ((1, 3, 0, 9), (1, 3, 3, 9)),
    "8: within, at the top": ((6, 8, 0, 9), (6, 8, 0, 6)),
}
EFMM_CASES = {
    "3: same bottom, shorter": ((0, 4, 0, 9), (0, 4, 4, 9)),
    "4: same top, longer": ((0, 9, 6, 9), (0, 6, 6, 9)),
    "5: same bottom, longer": ((0, 9, 0, 4), (4, 9, 0, 4)),
    "6: same top, shorter": ((6, 9, 0, 9), (6, 9, 0, 6)),
    "7: around a flat side": ((0, 9, 4, 4), (4, 9, 4, 4)),
    "8: flat, within": ((7, 7, 0, 9), (7, 7, 0, 7)),
    "9: identical": ((0, 8, 0, 8), (0, 4, 4, 8)),
}


@pytest.mark.parametrize("case", FMM_CASES | EFMM_CASES)
def test_each_overlap_is_found_and_contracted(case):
    before, after = (FMM_CASES | EFMM_CASES)[case]
    assert overlaps(Overlap.NINE_CASES, *map(float, before))
    assert overlaps(Overlap.FOUR_CASES, *map(float, before)) == (case in FMM_CASES)
    assert contracted(*map(float, before), True, 0.0) == after


def test_of_identical_sides_the_grown_one_keeps_the_sample():
    assert contracted(0.0, 8.0, 0.0, 8.0, False, 0.0) == (4, 8, 0, 4)


@pytest.mark.parametrize("test", [Overlap.FOUR_CASES, Overlap.NINE_CASES])
@pytest.mark.parametrize("ends", [(0, 4, 4, 9), (0, 3, 5, 9), (0, 9, 9, 9), (4, 4, 4, 4)])
def test_sides_that_only_touch_do_not_overlap(test, ends):
    assert not overlaps(test, *map(float, ends))


@pytest.mark.parametrize("kind", ["fmm", "efmm", "knefmm"])
@pytest.mark.parametrize("second_column", [[7, 7, 7, 7], [0, 1, 1, 1], [0, 0, 0, 1]])
@pytest.mark.parametrize(("paper", "end"), [(False, 0.5), (True, 0.6)])
def test_a_constant_or_binary_column_stops_contraction_only_as_published(
    kind, second_column, paper, end
):
    model = model_for(kind, 2, paper=paper, span=1, box_size=1)
    feed(model, list(zip([0.0, 0.6, 1.0, 0.4], second_column, strict=True)), [0, 0, 1, 1])
    assert sides(model)[0] == (0, end)


def test_by_default_a_box_is_cut_clear_of_a_point_once():
    model = model_for("efmm", 2, span=1, box_size=1)
    feed(model, [[0.1, 0.3], [0.0, 0.0], [0.8, 0.8], [0.9, 0.9]], [1, 0, 0, 0])
    low = model.state()["boxes.low"][:, 1]
    assert 0.1 < low[0] < 0.1001
    assert low[1] == 0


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
    assert model.counts().evicted == 1


def test_unlabelled_events_make_no_box():
    model = fmm()
    feed(model, [[0.1], [0.9]], [0, UNLABELLED])
    assert model.counts().held == 1
