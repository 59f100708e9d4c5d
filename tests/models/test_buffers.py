"""What kernels can do besides arithmetic."""

from typing import NamedTuple

import numpy as np
import pytest

from granulo.models.arrays import Ints
from granulo.models.runtime.buffers import ask, copy_bytes
from granulo.models.runtime.kernel import brief_entry, kernel
from granulo.models.runtime.pinning import Pinned, pinned_at

TEXT = np.frombuffer(b"granule", np.uint8)


@kernel
def _copy(target, at, start, end):
    return copy_bytes(target, at, TEXT, start, end)


@brief_entry
def _ask(function, answer):
    return ask(function, TEXT, 1, 4, answer)


class Counts(NamedTuple):
    values: Ints


@kernel
def _first_at(address, like):
    return pinned_at(address, like).value.values[0]


def test_bytes_are_copied_only_within_both_arrays():
    target = np.zeros(4, np.uint8)
    assert (_copy(target, 1, 1, 4), target.tobytes()) == (4, b"\0ran")
    for at, start, end in (2, 1, 4), (0, 5, 8), (0, 3, 2), (0, -1, 1):
        with pytest.raises(IndexError):
            _copy(target, at, start, end)


def test_a_kernel_gets_pythons_answer_or_its_error():
    answer, upper, missing = np.zeros(3, np.uint8), bytes.upper, {}.__getitem__
    assert (_ask(id(upper), answer), answer.tobytes()) == (3, b"RAN")
    with pytest.raises(KeyError, match="ran"):
        _ask(id(missing), answer)
    with pytest.raises(IndexError):
        _ask(id(upper), answer[:2])


def test_a_pinned_tuple_is_replaced_at_the_same_address():
    first, second = (Pinned(Counts(np.array([value]))) for value in (1, 2))
    address = second.address
    assert _first_at(address, first) == 2
    second.replace(Counts(np.array([3])))
    assert _first_at(address, first) == 3
