"""How the numerical code is compiled."""

# mypy: allow-untyped-calls, disable-error-code=attr-defined

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from operator import itemgetter, setitem
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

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
        self._signatures: list[Any] = []  # numba would forget types that nothing holds

    def add_overload(self, translated: Any) -> None:
        if "inlined" in self.traits:
            compiler.inline_always(translated)
        self.overloads[tuple(translated.signature.args)] = translated

    def _compile_for_args(self, *arguments: Any) -> Any:
        """numba calls this when Python brings types that have no machine code yet."""
        signature = tuple(map(numba.typeof, arguments))
        with global_compiler_lock:
            name = kernel_cache.name_of(self, signature)
            if (code := kernel_cache.read(name)) is None:
                with _no_collections():
                    self.compile(signature)
                    releases_gil = "brief" not in self.traits
                    code = compiler.build(self.overloads[signature], name, releases_gil)
                kernel_cache.write(code)
            native = compiler.load(code, self.py_func)
            if signature not in self._signatures:  # another thread may have come first
                self._signatures.append(signature)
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
    native: Any = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal native
        if native is None:
            native = dispatcher._compile_for_args(*arguments)
            dispatcher._can_compile = False
        return dispatcher(*arguments) if check_entry_types else native(*arguments)

    return cast(Function, call)


def brief_entry(function: Function) -> Function:
    """One that often has a single record. Taking the GIL back would cost more than its work."""
    return entry(function, releases_gil=False)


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
    """Shared, as one takes a kilobyte. An attribute of `np.record` would cost microseconds."""
    fields = {name: property(itemgetter(name), _setter(name)) for name in names}
    kind = type("Record", (np.void,), {"__slots__": (), **fields})
    return np.dtype((kind, np.dtype(list(zip(names, kinds, strict=True)), align=True)))


def _setter(name: str) -> Callable[[Any, Any], None]:
    return lambda record, value: setitem(record, name, value)
