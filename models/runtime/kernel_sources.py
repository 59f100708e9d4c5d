"""All that a kernel is compiled from, as text that is the same in every process.

Its machine code holds the kernels that it calls and the constants that it names, from any module.
Comments, line numbers and the Python around it are left out, so editing those compiles nothing.
"""

from collections.abc import Iterator
from enum import Enum, EnumType
from functools import cache
from numbers import Number
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any, cast

import numpy as np
from numba.core import types

LIBRARIES = "math", "numba", "numpy"  # whose versions stand for their contents
ARRAYS = np.ndarray, np.generic
PLAIN = str, bytes, NoneType, Number, np.dtype, types.Type  # whose `repr` says all


def describe_kernel(function: FunctionType, signature: Any) -> str:
    reached = [function]
    for caller in reached:
        reached += [callee for callee in _read(caller)[1] if callee not in reached]
    return "\n".join([*map(_describe_type, signature), *(_read(one)[0] for one in reached)])


def _describe_type(kind: Any) -> str:
    """numba's name for a named tuple's type leaves out its fields."""
    if isinstance(kind, types.BaseTuple):
        named, members = getattr(kind, "instance_class", None), cast(Any, kind).types
        return f"{_describe(named, [], [])}({', '.join(map(_describe_type, members))})"
    return f"Pinned({_describe_type(kind.held)})" if hasattr(kind, "held") else repr(kind)


@cache
def _read(function: FunctionType) -> tuple[str, list[FunctionType]]:
    """Its description, and the functions that it names."""
    names, callees = list(_names_in(function.__code__)), list[FunctionType]()
    parts = (
        (function.__module__, function.__qualname__),
        _describe_code(function.__code__, function.__doc__),
        (function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())),
        _named(function.__globals__, names),
    )
    return _describe(parts, names, callees), list(dict.fromkeys(callees))


def _names_in(code: CodeType) -> Iterator[str]:
    """Those of globals, and of attributes."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _named(namespace: dict[str, Any], names: list[str]) -> tuple[Any, ...]:
    return tuple((name, namespace[name]) for name in names if name in namespace)


def _describe_code(code: CodeType, docstring: str | None = None) -> tuple[Any, ...]:
    constants = tuple(None if one is docstring else one for one in code.co_consts)
    return code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, constants


def _describe(value: Any, names: list[str], callees: list[FunctionType]) -> str:
    """`names` are the attributes that may be read of a module. It adds to `callees`."""
    if isinstance(value, ARRAYS):
        return f"{value.dtype!r}{value.shape}{value.tobytes().hex()}"
    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, frozenset):
        return repr(sorted(map(repr, value)))

    parts: tuple[Any, ...] = ()
    if isinstance(value, tuple):
        parts = type(value), *value
    elif isinstance(value, CodeType):
        parts = _describe_code(value)
    elif isinstance(value, ModuleType) and not _is_library(value.__name__):
        for name, found in _named(vars(value), names):  # no name twice, as imports may be circular
            parts += (name, _describe(found, [n for n in names if n != name], callees))
    elif isinstance(value, Enum):
        parts = type(value), value.name
    elif isinstance(value, EnumType):
        parts = tuple((member.name, member.value) for member in list[Enum](value))
    elif isinstance(value, type):
        parts = *getattr(value, "_fields", ()), *getattr(value, "_field_defaults", {}).values()
    elif isinstance(function := getattr(value, "__wrapped__", value), FunctionType):
        callees += [] if _is_library(function.__module__) else [function]
        parts = getattr(value, "traits", ())
    own = value if hasattr(value, "__name__") else type(value)
    name = f"{getattr(own, '__module__', '')}.{own.__name__}"
    return f"{name}({', '.join(_describe(part, names, callees) for part in parts)})"


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in LIBRARIES
