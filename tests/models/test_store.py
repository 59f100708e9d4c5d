from typing import NamedTuple

import numpy as np
import pytest

from granulo.models.extremes import break_tie, first_least, least_of
from granulo.models.state import StoredState
from granulo.models.store import CACHE_LINE, Store, no_planes, no_rows


class Parts(NamedTuple):
    by_granule: np.ndarray
    by_column: np.ndarray
    id: np.ndarray


def store_of(columns):
    store = Store(Parts(*no_planes(2, np.float32), *no_rows(1, np.int64)), 100, transposed=(0,))
    store.widen(columns)
    return store


def test_a_transposed_plane_grows_and_is_stored_like_any_other():
    store, values = store_of(2), np.arange(6).reshape(2, 3)
    store.reserve(3)
    store.counts.held = 3
    store.granules.by_granule[:3], store.granules.by_column[:, :3] = values.T, values
    store.widen(4)
    store.reserve(50)
    restored = store_of(4)
    restored.restore("parts", StoredState(store.state("parts"), 0), budget=3, classes=0)
    state = restored.state("parts")
    assert state["parts.by_granule"].tolist() == state["parts.by_column"].tolist()
    assert restored.granules.by_granule[:, :2].tolist() == values.T.tolist()
    assert restored.granules.by_granule.flags.c_contiguous


@pytest.mark.parametrize("room", [1, 17, 1000])
def test_each_row_of_granules_starts_on_a_cache_line(room):
    store = store_of(3)
    store.reserve(room)
    assert all(row.ctypes.data % CACHE_LINE == 0 for row in store.granules.by_column)


@pytest.mark.parametrize("held", [1, 7, 32, 77])
def test_extremes_agree_with_numpy_and_ties_go_to_the_first(held):
    random = np.random.default_rng(held)
    for scores, costs in random.choice([0, 5e-324, 0.5, 1e300, np.inf], (50, 2, 80)):
        assert least_of(scores, held) == scores[:held].min()
        assert first_least(scores, held) == scores[:held].argmin()
        tied = np.flatnonzero(scores[:held] == scores[0])
        assert break_tie(scores, scores[0], costs, held) == tied[costs[tied].argmin()]
