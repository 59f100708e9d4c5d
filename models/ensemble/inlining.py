"""A kernel that is compiled into its callers."""

from typing import Any, cast

import numba

from models.kernel import OPTIONS, Function

INLINED_OPTIONS: dict[str, Any] = OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def inlined(function: Function) -> Function:
    """For one that takes many arrays: a call copies seven words for each, on every event.

    Only kernels may call it. It gets no entry from Python, which would be slow to compile.
    """
    return cast(Function, numba.njit(function, **INLINED_OPTIONS))
