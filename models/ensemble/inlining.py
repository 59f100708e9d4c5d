"""A kernel that is compiled into its callers."""

from typing import cast

import numba

from models.kernel import OPTIONS, Function


def inlined(function: Function) -> Function:
    """For one that takes many arrays: a call copies seven words for each, on every event."""
    return cast(Function, numba.njit(function, forceinline=True, **OPTIONS))
