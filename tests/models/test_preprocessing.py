import numpy as np
import pytest

from granulo.models.arrays import UNLABELLED, Batch
from granulo.models.preprocessing import Preprocessor
from tests.support.arrays import blobs, numbers


def inspect(values, labels=None):
    values = np.array(values, float).reshape(len(values), -1)
    labels = np.zeros(len(values), np.int64) if labels is None else np.array(labels)
    preprocessor = Preprocessor()
    preprocessor.open_columns(numbers(range(values.shape[1])))
    scaled, scores = preprocessor.process(Batch(values, values, labels, max(labels.max() + 1, 0)))
    return scaled.span[:, 0], scores.score > 0.5


def test_the_span_is_the_range_of_the_values():
    spans, _ = inspect(np.random.default_rng(0).uniform(100, 300, 5000))
    assert spans[100:] == pytest.approx(200, rel=0.15)


def test_a_sentinel_in_one_value_of_fifty_is_left_out_of_the_span():
    values = np.random.default_rng(0).uniform(0, 1, 5000)
    values[::50] = -9999
    assert inspect(values)[0][10:].max() <= 1


def test_a_column_that_is_rarely_set_has_a_span():
    assert inspect(np.arange(5000) % 400 == 0)[0][-1] == 1


def test_the_span_follows_a_change_of_unit():
    values = np.random.default_rng(0).uniform(0, 1, 12000) * np.repeat(
        [1, 1000, 1], [2000, 2000, 8000]
    )
    spans, _ = inspect(values)
    assert spans[3000] == pytest.approx(1000, rel=0.3)
    assert spans[-1] == pytest.approx(1, rel=0.2)


def test_a_constant_stream_raises_no_flag():
    assert not inspect([7.0] * 200)[1].any()


def test_outliers_are_flagged_in_a_stream_with_no_labels():
    values = np.random.default_rng(0).normal(size=(500, 2))
    values[400] = 20
    flags = inspect(values, [UNLABELLED] * 500)[1]
    assert flags[400]
    assert flags.sum() <= 5


def test_a_lasting_move_is_flagged_only_at_first():
    values, labels = blobs(2000)
    values[1000:] += 30
    flags = inspect(values, labels)[1]
    assert flags[1000:1005].all()
    assert flags[1100:].mean() < 0.02
