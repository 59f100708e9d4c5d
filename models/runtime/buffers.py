"""What kernels do with bytes: copy them, and ask Python what they mean.

Both check their ranges, and raise IndexError.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _start_of(context: Any, builder: Any, kind: Any, array: Any, start: Any, end: Any) -> Any:
    own = context.make_array(kind)(context, builder, array)
    size = builder.mul(own.nitems, own.itemsize)
    is_bad = builder.or_(
        builder.icmp_unsigned(">", start, end), builder.icmp_unsigned(">", end, size)
    )
    with cgutils.if_unlikely(builder, is_bad):
        context.call_conv.return_user_exc(builder, IndexError, ("bytes are out of range",))
    return builder.gep(builder.bitcast(own.data, cgutils.voidptr_t), [start])


def _copy_bytes(_: Any, target: Any, at: Any, source: Any, start: Any, end: Any) -> Any:
    """`copy_bytes(target, at, source, start, end)` returns the position after them in `target`."""

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        size = builder.sub(given[4], given[3])
        after = builder.add(given[1], size)
        origin = _start_of(context, builder, source, *given[2:])
        place = _start_of(context, builder, target, given[0], given[1], after)
        cgutils.raw_memmove(builder, place, origin, size, 1)
        return after

    return types.int64(target, types.int64, source, types.int64, types.int64), generate


def _ask(_: Any, function: Any, data: Any, start: Any, end: Any, answer: Any) -> Any:
    """`ask(id(function), data, start, end, answer)` calls a function from bytes to bytes.

    Its result is copied to the start of the array `answer`, and its size is returned. So a rule
    about text is written once, in Python, and a cache makes it quick. The kernel must hold the GIL,
    and its caller must keep the function alive.
    """

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        api, zero = context.get_python_api(builder), given[2].type(0)
        text = _start_of(context, builder, data, *given[1:4])
        question = api.bytes_from_string_and_size(text, builder.sub(given[3], given[2]))
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, question)):
            context.call_conv.return_exc(builder)
        result = api.call_function_objargs(builder.inttoptr(given[0], api.pyobj), [question])
        api.decref(question)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        content, size = (cgutils.alloca_once(builder, t) for t in (api.cstring, api.py_ssize_t))
        is_bytes = api.bytes_as_string_and_size(result, content, size)
        with cgutils.if_unlikely(builder, builder.not_(is_bytes)):
            context.call_conv.return_exc(builder)
        place = _start_of(context, builder, answer, given[4], zero, builder.load(size))
        cgutils.raw_memcpy(builder, place, builder.load(content), builder.load(size), 1)
        api.decref(result)
        return builder.load(size)

    return types.int64(types.int64, data, types.int64, types.int64, answer), generate


copy_bytes: Any = intrinsic(_copy_bytes)
ask: Any = intrinsic(_ask)
