"""CFMM, worked by hand with a span of 1, and its invariants on generated streams."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from granulo.models.arrays import WITHHELD
from granulo.models.minmax.cutting import Side, cut
from tests.support.arrays import copied_state, feed, model_for


def cfmm(columns=1, **settings):
    return model_for("cfmm", columns, paper=True, span=1, **settings)


def taught(*events, **settings):
    """A model of one column that has learned these pairs of a value and a class."""
    model = cfmm(**settings)
    feed(model, [[value] for value, _ in events], [label for _, label in events])
    return model


def assert_boxes(model, *expected):
    """Each is the class, low, high, centroid and count."""
    state = model.state()
    fields = ("label", "low", "high", "centroid", "samples")
    assert_allclose(np.vstack([state[f"boxes.{field}"] for field in fields]).T, expected)


def ends_after_cut(grown, other, spare_centroids=True):
    ours, theirs = cut(Side(*map(float, grown)), Side(*map(float, other)), 2.0, spare_centroids)
    return ours.low, ours.high, theirs.low, theirs.high


# Each side is low, high, centroid, and the gap is 2.
STAGGERED = {
    "the lower centroid is in the overlap": ((0, 60, 45), (40, 100, 80), (0, 60, 62, 100)),
    "the upper centroid is in the overlap": ((0, 60, 20), (40, 100, 55), (0, 38, 40, 100)),
    "both are, in order": ((0, 60, 42), (40, 100, 48), (0, 44, 46, 100)),
    "both are, crossed": ((0, 60, 48), (40, 100, 42), (0, 49, 51, 100)),
    "neither is": ((0, 60, 20), (40, 100, 80), (0, 49, 51, 100)),
}
UNSTAGGERED = {
    "identical": ((0, 100, 30), (0, 100, 70), (0, 49, 51, 100)),
    "identical, the grown centroid higher": ((0, 100, 70), (0, 100, 30), (51, 100, 0, 49)),
    "identical, with equal centroids": ((0, 100, 50), (0, 100, 50), (0, 49, 51, 100)),
    "same top, the grown centroid inside": ((0, 100, 70), (60, 100, 90), (0, 79, 81, 100)),
    "same top, the grown centroid outside": ((0, 100, 30), (60, 100, 90), (0, 58, 60, 100)),
    "same top, the other is longer": ((60, 100, 90), (0, 100, 70), (60, 100, 0, 58)),
    "same bottom": ((0, 40, 20), (0, 100, 30), (0, 40, 42, 100)),
    "same bottom, the grown is longer": ((0, 100, 30), (0, 40, 20), (42, 100, 0, 40)),
    "nested near the top": ((0, 100, 50), (70, 90, 80), (0, 68, 70, 90)),
    "nested near the bottom": ((0, 100, 50), (10, 30, 20), (32, 100, 10, 30)),
    "a flat side on the end": ((0, 100, 50), (0, 0, 0), (2, 100, 0, 0)),
}


@pytest.mark.parametrize("case", STAGGERED | UNSTAGGERED)
def test_each_row_of_the_cut(case):
    grown, other, after = (STAGGERED | UNSTAGGERED)[case]
    assert ends_after_cut(grown, other) == after


@pytest.mark.parametrize("case", STAGGERED)
def test_a_staggered_cut_is_the_same_whichever_box_grew(case):
    lower, upper, after = STAGGERED[case]
    assert ends_after_cut(upper, lower) == (*after[2:], *after[:2])


@pytest.mark.parametrize("case", STAGGERED)
def test_without_the_centroid_cut_staggered_sides_meet_halfway(case):
    assert ends_after_cut(*STAGGERED[case][:2], spare_centroids=False) == (0, 49, 51, 100)


def test_without_the_centroid_cut_a_shared_top_goes_to_the_shorter_side():
    assert ends_after_cut((0, 100, 70), (60, 100, 90), spare_centroids=False) == (0, 58, 60, 100)


def test_the_centroid_is_the_mean_of_the_samples():
    assert_boxes(taught((0.1, 0), (0.5, 0), (0.15, 0), box_size=1), (0, 0.1, 0.5, 0.25, 3))


def test_a_cut_that_leaves_under_a_third_is_refused():
    # Grown to [0.1, 0.8], the box would have to give way to the rival and keep 0.19 of 0.7.
    events, rival = ((0.3, 0), (0.7, 0), (0.1, 1), (0.8, 1)), (0, 0.3, 0.7, 0.5, 2)
    assert_boxes(taught(*events, box_size=1), rival, (1, 0.1, 0.1, 0.1, 1), (1, 0.8, 0.8, 0.8, 1))
    allowed = taught(*events, box_size=1, least_kept=0.25)
    assert_boxes(allowed, rival, (1, 0.1, 0.29, 0.29, 1), (1, 0.45, 0.45, 0.45, 1))


def test_after_a_refusal_the_next_candidate_is_tried():
    # The box at 0.4 ranks first, but two rival points would cut it to under a third.
    start = copied_state(taught((0.4, 0), (0.9, 0), (0.49, 1), (0.54, 1), box_size=0))
    model = cfmm(box_size=1)
    model.restore(start)
    feed(model, [[0.6]], [0])
    assert_allclose(model.state()["boxes.low"][0, :2], [0.4, 0.6])


def test_a_centroid_that_is_cut_off_becomes_a_box_with_half_the_samples():
    model = taught((0.45, 1), (0.0, 0), (0.5, 0), box_size=1)
    assert_boxes(model, (1, 0.45, 0.45, 0.45, 1), (0, 0, 0.44, 0.25, 2))
    model = taught((0.45, 1), (0.5, 0), (0.5, 0), (0.5, 0), (0.35, 0), box_size=1)
    assert_boxes(
        model, (1, 0.45, 0.45, 0.45, 1), (0, 0.35, 0.44, 0.44, 2), (0, 0.4625, 0.4625, 0.4625, 2)
    )


def test_a_near_centroid_outranks_a_slightly_better_membership():
    # 0.42 is 0.12 from the first box and 0.13 from the second, but 0.27 from the first centroid.
    model = taught((0.0, 0), (0.3, 0), (0.55, 0), (0.42, 0), box_size=0.45)
    assert_boxes(model, (0, 0, 0.3, 0.15, 2), (0, 0.42, 0.55, 0.485, 2))


def test_between_tied_boxes_the_nearest_centroid_decides():
    model = taught((0.0, 0), (0.25, 0), (0.75, 1), (0.875, 1), box_size=1)
    assert feed(model, [[0.5]], [WITHHELD]).label.tolist() == [1]
    feed(model, [[0.25]] * 6, [0] * 6)
    assert feed(model, [[0.5]], [WITHHELD]).label.tolist() == [0]


@pytest.mark.parametrize("absorb", [True, False])
def test_a_box_absorbs_those_that_it_comes_to_enclose(absorb):
    model = cfmm(box_size=1, absorb=absorb)
    model.restore(copied_state(taught((0.1, 0), (0.3, 0), box_size=0)))
    feed(model, [[0.1]], [0], high=[[0.4]])  # the nearer box grows over the other
    apart = (0, 0.1, 0.1, 0.1, 1), (0, 0.1, 0.4, 0.275, 2)
    assert_boxes(model, *([(0, 0.1, 0.4, 0.65 / 3, 3)] if absorb else apart))


def test_a_constant_column_does_not_hide_an_overlap():
    model = cfmm(2, box_size=1)
    feed(model, [[7, 0.0], [7, 0.6], [7, 1.0], [7, 0.4]], [0, 0, 1, 1])
    assert_allclose(model.state()["boxes.high"], [[7, 7], [0.495, 1]])


# A coarse grid makes shared end points and flat sides common.
values = st.integers(0, 8).map(lambda step: step / 8) | st.floats(0, 1)
streams = st.integers(1, 3).flatmap(
    lambda columns: st.lists(
        st.tuples(st.lists(values, min_size=columns, max_size=columns), st.integers(0, 2)),
        min_size=10,
        max_size=40,
    )
)
settings = st.fixed_dictionaries(
    {
        "box_size": st.sampled_from([0.25, 0.5, 1]),
        "candidates": st.integers(1, 3),
        "centroid_cut": st.booleans(),
        "absorb": st.booleans(),
    }
)


def boxes_after(stream, settings):
    rows, labels = zip(*stream, strict=True)
    model = cfmm(len(rows[0]), **settings)
    feed(model, rows, labels)
    return {name.removeprefix("boxes."): array for name, array in model.state().items()}


@given(streams, settings, st.sampled_from([2, 5, 1000]))
def test_centroids_stay_in_their_boxes_and_sides_within_the_limit(stream, settings, budget):
    boxes = boxes_after(stream, settings | {"budget": budget})
    assert (boxes["low"] <= boxes["centroid"]).all()
    assert (boxes["centroid"] <= boxes["high"]).all()
    assert (boxes["high"] - boxes["low"] <= settings["box_size"]).all()
    assert len(boxes["id"]) <= budget


@given(streams, settings)
def test_the_counts_of_each_class_add_up_to_its_samples(stream, settings):
    boxes = boxes_after(stream, settings)
    expected = np.bincount([label for _, label in stream])
    assert_allclose(np.bincount(boxes["label"], boxes["samples"]), expected)


@given(streams, settings)
def test_only_a_point_can_meet_a_box_of_another_class(stream, settings):
    boxes = boxes_after(stream, settings)
    is_wide = (boxes["high"] > boxes["low"]).any(axis=0)
    low, high, label = (boxes[name][..., is_wide] for name in ("low", "high", "label"))
    reaches = (low[:, :, None] <= high[:, None, :]).all(axis=0)
    assert not (reaches & reaches.T & (label[:, None] != label)).any()
