"""How the numerical code is compiled."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from granulo.models.runtime.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields")

OPTIONS: dict[str, Any] = {
    "nogil": True,  # so that the Kafka client's heartbeats go on
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "forceinline": False,  # or a kernel would inherit it from its first caller
}
check_entry_types = False  # the tests turn this on


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = numba.njit(function, **OPTIONS | options)
    dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing.

    Without allocation numba needs no reference counts, which would cost more than the arithmetic
    in small functions over tuples of arrays. There is no `fastmath`: reordered sums would make
    results depend on the CPU. Division by zero gives infinity or NaN, as in numpy.
    """
    return cast(Function, _compiled(function))


def inlined(function: Function) -> Function:
    """A kernel that is compiled into its callers, and that only kernels may call.

    For one that takes many arrays: a call would copy seven words for each, on every event.
    """
    return cast(Function, _compiled(function, forceinline=True, no_cpython_wrapper=True))


def checked(function: Function) -> Function:
    """An inlined kernel that reads a user's bytes. An index out of bounds raises IndexError."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "boundscheck": True}
    return cast(Function, _compiled(function, **options))


def entry(function: Function, releases_gil: bool = True) -> Function:
    """A kernel that only Python calls, and always with the same types: C-ordered, writable arrays.

    numba would work the types out again on each call, which takes as long as ten events do.
    """
    dispatcher = _compiled(function, nogil=releases_gil)
    native: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal native
        if native is None:
            with global_compiler_lock:  # another thread may be making its first call too
                native = native or dispatcher.compile(tuple(map(numba.typeof, arguments)))
                dispatcher.disable_compile()
        return dispatcher(*arguments) if check_entry_types else native(*arguments)

    return cast(Function, call)


def brief_entry(function: Function) -> Function:
    """One that often has a single record. Taking the GIL back would cost more than its work."""
    return entry(function, releases_gil=False)


class Record(np.void):  # type: ignore[misc]
    """Like `np.record`, whose every attribute costs microseconds, even those that numba reads."""

    def __getattr__(self, name: str) -> Any:
        if name not in (self.dtype.names or ()):
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


@cache
def layout_of(kind: type) -> np.dtype[Any]:
    """For an array of records with a dataclass's fields. No padding, as it is stored as it is."""
    return np.dtype([(name, np.asarray(v).dtype) for name, v in vars(kind()).items()])


def as_record(fields: Fields) -> Fields:
    """Copy an object's scalar attributes into a record, which a kernel can read and set."""
    values = vars(fields)
    layout = _record_layout(tuple(values), tuple(np.asarray(v).dtype for v in values.values()))
    return cast(Fields, np.array([tuple(values.values())], layout)[0])


@cache
def _record_layout(names: tuple[str, ...], kinds: tuple[np.dtype[Any], ...]) -> np.dtype[Any]:
    """Shared, as one takes a kilobyte."""
    return np.dtype((Record, np.dtype(list(zip(names, kinds, strict=True)), align=True)))
