"""How the numerical code is compiled."""

# mypy: allow-untyped-calls, disable-error-code=attr-defined

import ctypes
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache, partial, update_wrapper
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import typeof_impl

from granulo.models.runtime import compiler, kernel_cache

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = TypeVar("Fields")

OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": False,
}
check_entry_types = False  # the tests turn this on


class _Kernel(CPUDispatcher):
    """A function with a translation for each signature, and machine code for those Python uses."""

    def __init__(self, function: Any, *traits: str) -> None:
        options = OPTIONS | {"boundscheck": "checked" in traits}
        super().__init__(function, {}, options, compiler.Translator)
        self.traits = traits
        self._loaded: dict[Any, Any] = {}  # by signature. numba forgets types that nothing holds

    def add_overload(self, translated: Any) -> None:
        if "inlined" in self.traits:
            compiler.inline_always(translated)
        self.overloads[tuple(translated.signature.args)] = translated

    def _compile_for_args(self, *arguments: Any) -> Any:
        """numba calls this when Python brings types that have no machine code yet."""
        signature = tuple(map(numba.typeof, arguments))
        with global_compiler_lock:
            if signature in self._loaded:  # another thread came first, and may be running it
                return self._loaded[signature]
            name = kernel_cache.name_of(self, signature)
            if (code := kernel_cache.read(name)) is None:
                with _no_collections():
                    self.compile(signature)
                    releases_gil = "brief" not in self.traits
                    code = compiler.build(self.overloads[signature], name, releases_gil)
                kernel_cache.write(code)
            native = self._loaded[signature] = compiler.load(code, self.py_func)
            self._insert([kind._code for kind in signature], native, False)
        return native


@contextmanager
def _no_collections() -> Iterator[None]:
    """Looking for garbage among the compiler's objects would take a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing.

    Without allocation numba needs no reference counts, which would cost more than the arithmetic
    in small functions over tuples of arrays. There is no `fastmath`: reordered sums would make
    results depend on the CPU. Division by zero gives infinity or NaN, as in numpy.
    """
    return cast(Function, _Kernel(function))


def inlined(function: Function) -> Function:
    """A kernel that is compiled into its callers.

    For one that takes many arrays: a call would copy seven words for each, on every event.
    """
    return cast(Function, _Kernel(function, "inlined"))


def checked(function: Function) -> Function:
    """An inlined kernel that reads a user's bytes. An index out of bounds raises IndexError."""
    return cast(Function, _Kernel(function, "inlined", "checked"))


def shared(function: Function) -> Function:
    """A small kernel that Python runs as it is written, so that no such call waits to compile."""
    dispatcher = _Kernel(function)
    vars(function).update(_dispatcher=dispatcher, _numba_type_=dispatcher._numba_type_)
    return function


def entry(function: Function, releases_gil: bool = True) -> Function:
    """A kernel that only Python calls, and always with the same types: C-ordered, writable arrays.

    numba would work the types out again on each call, which takes as long as ten events do.
    It releases the GIL, so that the Kafka client's heartbeats go on.
    """
    dispatcher = _Kernel(function) if releases_gil else _Kernel(function, "brief")

    def first_call(*arguments: Any) -> Any:
        native = dispatcher._compile_for_args(*arguments)
        dispatcher._can_compile = False
        # From now on no Python code comes between a caller and the kernel.
        call.__setstate__((dispatcher if check_entry_types else native, (), None, vars(call)))
        return call(*arguments)

    call = partial(first_call)
    return cast(Function, update_wrapper(call, function))


def brief_entry(function: Function) -> Function:
    """One that often has a single record. Taking the GIL back would cost more than its work."""
    return entry(function, releases_gil=False)


@cache
def layout_of(kind: type) -> np.dtype[Any]:
    """For an array of records with a dataclass's fields. No padding, as it is stored as it is."""
    return np.dtype([(name, np.asarray(v).dtype) for name, v in vars(kind()).items()])


class _Record(ctypes.Structure):
    """A kernel takes it for one of numpy's records, which Python is far slower to read and set.

    Like a named tuple, it has `_fields`, and is made from their values and gives them in order.
    """

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getattribute__, self._fields)

    @property
    def data(self) -> Self:
        """numba asks a record for this buffer."""
        return self


typeof_impl.register(_Record)(lambda record, _: record._numba_type_)


def as_record(fields: Fields) -> Fields:
    """Copy an object's scalar attributes into a record, which a kernel can read and set."""
    values = vars(fields).values()
    return cast(Fields, _record_class(tuple(vars(fields)), tuple(map(type, values)))(*values))


@cache
def _record_class(names: tuple[str, ...], kinds: tuple[type, ...]) -> type:
    own: list[Any] = [np.int64 if issubclass(kind, Enum) else kind for kind in kinds]
    layout = list(zip(names, map(np.ctypeslib.as_ctypes_type, own), strict=True))
    record = type("Record", (_Record,), {"__slots__": (), "_fields": names, "_fields_": layout})
    record._numba_type_ = numba.from_dtype(np.dtype(record))
    return record
