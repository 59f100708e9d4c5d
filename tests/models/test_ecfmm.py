"""E-CFMM: its descriptors, training and forest, and how it runs on a stream."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.ensemble import RandomForestClassifier

from granulo.models.arrays import NONE, UNLABELLED, WITHHELD, Decisions
from granulo.models.ecfmm.descriptors import DESCRIPTORS, NEIGHBOURS, describe
from granulo.models.ecfmm.forest import grow, probabilities
from granulo.models.ecfmm.selection import gain_and_dependency, select
from granulo.models.ecfmm.training import TurnErrors, grade_boxes, halves, pass_errors_on
from granulo.models.ecfmm.window import Window
from granulo.models.minmax.learner import MinMax
from granulo.models.minmax.matching import Match
from granulo.models.minmax.settings import CfmmSettings
from granulo.models.preprocessing import Sample, ScaledBatch
from tests.support.arrays import blobs, copied_state, feed, model_for, numbers


def events(values, labels):
    column = np.array(values, float)[:, None]
    return ScaledBatch(column, column, column, np.ones_like(column), np.array(labels), 3)


def member_taught(values, labels):
    member = MinMax(CfmmSettings(box_size=0.25))
    member.open_columns(numbers([0]))
    member.process(events(values, labels))
    return member


def descriptors_of(member, value):
    net, point, out = member.network(), np.array([value]), np.empty(DESCRIPTORS, np.int64)
    match, ranked = Match(*np.empty((2, len(net.boxes.id)))), np.empty(NEIGHBOURS, np.int64)
    describe(net, Sample(point, point, point, np.ones(1), WITHHELD), match, ranked, out)
    return out.tolist()


def test_the_ten_descriptors():
    # Class 0 has [0, 0.25] with three samples; class 1 has points at 0.2, 0.6 and 0.9.
    member = member_taught([0, 0.25, 0.05, 0.2, 0.6, 0.9], [0, 0, 0, 1, 1, 1])
    assert descriptors_of(member, 0.2) == [1, 1, 1, 1, 1, 0, 1, 1, 1, 10]
    assert descriptors_of(member, 0.3) == [0, 3, 1, 0, 1, 0, 0, 1, 1, 10]


def test_only_five_boxes_vote_and_a_tie_goes_to_the_nearest():
    member = member_taught([0, 1, 2, 3, 4, 5, 6], [0, 0, 2, 1, 1, 0, 1])
    assert descriptors_of(member, 0.9)[7] == 0
    assert descriptors_of(member, 2.4)[7] == 1


def test_a_box_is_graded_on_the_events_that_it_decides():
    member = member_taught([0.1, 0.5, 0.9], [0, 1, 2])
    grade_boxes(member, events([0.1, 0.12, 0.14, 0.5], [0, 0, 1, 1]))
    assert member.state()["boxes.grade"].tolist() == [6, 10, 0]


def test_each_half_gets_half_of_each_class():
    labels = np.array([0, 1, 2] * 4 + [0] * 6)
    first, second = halves(labels, np.random.default_rng(0))
    assert sorted([*first, *second]) == list(range(18))
    assert np.bincount(labels[first]).tolist() == [5, 2, 2]


@pytest.mark.parametrize("errors", [[0], [5, 5, 6, 5], [5, 6, 6, 4, 4, 9, 4]])
def test_a_member_retires_with_no_error_or_after_three_turns_with_no_new_best(errors):
    record = TurnErrors()
    for count in errors:
        assert not record.retired
        record.note(count)
    assert record.retired


class Stubborn:
    """A member that always answers 0, and notes the rows that it is taught."""

    def __init__(self, lessons):
        self.lessons = lessons

    def forget(self):
        """It knows nothing."""

    def process(self, batch):
        if batch.labels[0] != WITHHELD:
            self.lessons.append(set(batch.low[:, 0].astype(int)))
        return Decisions.blank(len(batch.labels))._replace(label=np.zeros_like(batch.labels))


def test_each_member_is_taught_the_errors_of_the_one_before():
    lessons, labels = [], np.arange(60) % 2
    members = [Stubborn(lessons) for _ in range(5)]
    pass_errors_on(members, events(range(60), labels), np.random.default_rng(0))
    assert len(lessons) >= 5 + 5 * 4
    assert {len(rows) for rows in lessons} == {20}
    for before, after in pairwise(lessons[5:]):
        assert {row for row in before if labels[row] == 1} <= after


def test_gain_and_dependency():
    labels = np.array([0, 0, 1, 1])
    assert gain_and_dependency(np.array([3, 3, 8, 8]), labels) == (1, 1)
    assert gain_and_dependency(np.array([3, 8, 3, 8]), labels) == (0, 0)
    assert gain_and_dependency(np.array([3, 8, 8, 8]), labels) == pytest.approx(
        (1.5 - 0.75 * np.log2(3), 0.25)
    )


def test_columns_that_say_nothing_are_dropped_unless_all_are_so():
    descriptors = np.array([[7, 3, 3], [7, 3, 8], [7, 8, 3], [7, 8, 8]])
    assert select(descriptors, np.array([0, 0, 1, 1])).tolist() == [1]
    assert select(descriptors, np.array([0, 1, 1, 0])).tolist() == [0, 1, 2]


def test_the_stored_forest_gives_the_probabilities_of_scikit_learn():
    random = np.random.default_rng(0)
    rows, columns = random.integers(4, size=(400, 8)), np.array([1, 2, 5])
    rows[:, 5] += 2**25  # past what single precision counts exactly
    labels = np.array([1, 4, 6])[(rows[:, 1] + random.integers(2, size=400)) % 3]
    forest = grow(rows[:300], labels[:300], columns, trees=20, seed=3)
    reference = RandomForestClassifier(20, random_state=3).fit(rows[:300, columns], labels[:300])

    ours = np.empty((400, 3))
    for row, out in zip(rows, ours, strict=True):
        probabilities(forest, row, out)
    assert forest.classes.tolist() == [1, 4, 6]
    assert_allclose(ours, reference.predict_proba(rows[:, columns]), rtol=0, atol=1e-12)


def test_the_window_keeps_the_latest_events_when_a_column_opens():
    window, values = Window.empty(4, 1), np.arange(7.0)[:, None]
    for rows in (slice(0, 1), slice(1, 7)):
        window.add(values[rows], values[rows], np.arange(7)[rows])
    low, _, labels = window.with_columns(numbers([1]), width=2, rows=3).events()
    assert labels.tolist() == [4, 5, 6]
    assert_equal(low, [[4, np.nan], [5, np.nan], [6, np.nan]])


def test_the_members_answer_until_enough_labelled_events_have_come():
    values, labels = blobs(100)
    labels[10:20], labels[20:30] = UNLABELLED, WITHHELD
    predictions = feed(model_for("ecfmm", 3, first_fit=40), values, labels)
    assert NONE not in predictions.label[1:]
    assert np.isnan(predictions.probability[:60]).all()
    assert ((predictions.probability[60:] >= 1 / 3) & (predictions.probability[60:] <= 1)).all()


def test_as_published_only_a_fit_changes_the_members():
    values, labels = blobs(90)
    model = model_for("ecfmm", 3, paper=True, first_fit=40, refit_every=50, trees=5)
    feed(model, values[:40], labels[:40])
    fitted = [rule.granule for rule in model.rules()]
    feed(model, values[40:89], labels[40:89])
    assert [rule.granule for rule in model.rules()] == fitted
    feed(model, values[89:], labels[89:])
    assert set(fitted).isdisjoint(rule.granule for rule in model.rules())


def test_by_default_a_new_class_is_answered_before_the_next_fit():
    model = model_for("ecfmm", 3, first_fit=40)
    feed(model, *blobs(50))
    predictions = feed(model, [[-9, -9, -9]] * 2, [3, WITHHELD])
    assert predictions.label[1] == 3
    assert np.isnan(predictions.probability[1])


def test_a_fit_depends_on_the_seed_alone():
    def split_columns(seed):
        model = model_for("ecfmm", 3, first_fit=60, trees=5, seed=seed)
        feed(model, *blobs(60))
        return copied_state(model)["forest.column"]

    assert_array_equal(split_columns(1), split_columns(1))
    assert split_columns(1).tolist() != split_columns(2).tolist()


@pytest.mark.parametrize(("fit_work", "rows"), [(100, 223), (0, 500)])
def test_a_wide_stream_gets_a_shorter_window(fit_work, rows):
    assert model_for("ecfmm", 2000, fit_work=fit_work).state()["window.low"].shape == (rows, 2000)
