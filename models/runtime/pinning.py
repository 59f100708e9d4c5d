"""Giving kernels a model's arrays by one address.

numba unpacks each array of each argument on every call. For a model's hundred or so, that takes
longer than an event does, and with many streams most calls have only one event.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import threading
from typing import Any, Generic, NamedTuple, TypeVar

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from granulo.models.runtime.kernel import brief_entry

Value = TypeVar("Value", bound=tuple[Any, ...], covariant=True)
FIRST_SLOT = object.__basicsize__ // np.intp().itemsize  # in words
_first_use = threading.RLock()


class Pinned(Generic[Value]):
    """A named tuple that is unpacked once. A kernel that takes this reads `value`, as Python does.

    Its arrays and records are shared, and may change in place. To replace one, replace the tuple.
    All tuples of one class must have the same types, as for an `entry`.
    """

    __slots__ = ("_address", "_memory", "value")  # kernels read the first; Python sorts them

    def __init__(self, value: Value) -> None:
        self.value, self._address = value, 0

    @property
    def address(self) -> int:
        if not self._address:
            layout = _layout_of(self.value)
            with _first_use:  # threads share some, and one must not free another's memory
                if not self._address:
                    self._memory = np.empty(layout.words, np.int64)
                    self._address = layout.unpack(self._memory, self.value)
        return self._address

    def replace(self, value: Any) -> None:
        """With a tuple of the same class, at the same address."""
        self.value = value
        if self._address:
            _layout_of(value).unpack(self._memory, value)


class PinnedType(types.Type):
    def __init__(self, held: Any) -> None:
        self.held = held
        super().__init__(f"Pinned({held})")

    @property
    def key(self) -> Any:
        return self.held


class _Layout(NamedTuple):
    type: PinnedType
    words: int
    unpack: Any


_layouts: dict[type, _Layout] = {}


def _layout_of(value: tuple[Any, ...]) -> _Layout:
    if (layout := _layouts.get(type(value))) is None:
        held, context = numba.typeof(value), cpu_target.target_context
        words = context.get_abi_sizeof(context.get_value_type(held)) // 8 + 1
        layout = _layouts[type(value)] = _Layout(PinnedType(held), words, brief_entry(_unpack))
    return layout


@intrinsic
def _store(_: Any, address: Any, value: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, given: Any) -> None:
        builder.store(given[1], builder.inttoptr(given[0], given[1].type.as_pointer()))

    return types.none(address, value), generate


def _unpack(memory: Any, value: Any) -> Any:
    """Keep the value as a kernel has it, with the arrays' addresses and shapes."""
    _store(memory.ctypes.data, value)  # type: ignore[call-arg]
    return memory.ctypes.data


def _pinned_at(_: Any, address: Any, like: Any) -> Any:
    """`pinned_at(address, like)` lets a kernel go from one pinned tuple to others of its class."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.inttoptr(given[0], context.get_value_type(like))

    return like(types.int64, like), generate


pinned_at: Any = intrinsic(_pinned_at)
register_model(PinnedType)(models.OpaqueModel)


@typeof_impl.register(Pinned)
def _type_of(pinned: Pinned[Any], _: Any) -> PinnedType:
    return _layout_of(pinned.value).type


@infer_getattr
class _Attributes(AttributeTemplate):
    key = PinnedType

    def resolve_value(self, pinned: PinnedType) -> Any:
        return pinned.held


@lower_getattr(PinnedType, "value")
def _load(context: Any, builder: Any, pinned: PinnedType, address: Any) -> Any:
    held = context.get_value_type(pinned.held)
    return builder.load(builder.bitcast(address, held.as_pointer()), typ=held)


@unbox(PinnedType)
def _unbox(_: Any, pinned: Any, unboxing: Any) -> Any:
    """Looking an attribute up by its name would take longer than many a kernel does."""
    api, builder = unboxing.pyapi, unboxing.builder
    words = builder.bitcast(pinned, api.pyobj.as_pointer())
    slot = builder.gep(words, [api.py_ssize_t(FIRST_SLOT)])
    with builder.if_then(cgutils.is_null(builder, api.long_as_voidptr(builder.load(slot)))):
        api.decref(api.object_getattr_string(pinned, "address"))
    return NativeValue(api.long_as_voidptr(builder.load(slot)), is_error=api.c_api_error())
