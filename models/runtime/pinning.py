"""Giving kernels a model's arrays by one address.

numba unpacks each array of each argument on every call. For a model's hundred or so, that takes
longer than an event does, and with many streams most calls have only one event.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numba
import numpy as np
from numba.core import types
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


class Pinned(Generic[Value]):
    """A named tuple that is unpacked once. A kernel that takes this reads `value`, as Python does.

    Its arrays and records are shared, and may change in place. To replace one, replace the tuple.
    All tuples of one class must have the same types, as for an `entry`.
    """

    def __init__(self, value: Value) -> None:
        self.value = value

    @cached_property
    def address(self) -> int:
        layout = _layout_of(self.value)
        self._memory = np.empty(layout.words, np.int64)
        return int(layout.unpack(self._memory, self.value))

    def replace(self, value: Any) -> None:
        """With a tuple of the same class, at the same address."""
        self.value = value
        if "address" in vars(self):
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
    api = unboxing.pyapi
    number = api.object_getattr_string(pinned, "address")
    address = api.long_as_voidptr(number)
    api.decref(number)
    return NativeValue(address, is_error=api.c_api_error())
