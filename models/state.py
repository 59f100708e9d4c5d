"""A model's state as a flat mapping of plain arrays, which is how it is stored."""

from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Part = TypeVar("Part")


def flatten(prefix: str, part: Any) -> Arrays:
    """Name the arrays of a named tuple, or the scalars of a record."""
    if isinstance(part, np.void):
        names, part = part.dtype.names or (), map(np.asarray, part.item())
    else:
        names = part._fields
    return {f"{prefix}.{name}": array for name, array in zip(names, part, strict=True)}


def unflatten(prefix: str, like: Part, arrays: Arrays) -> Part:
    """Undo `flatten`, giving a part of the same type as `like`."""
    values = []
    for name, expected in flatten(prefix, like).items():
        stored = arrays[name]
        # Kernels check no bounds, so nothing of the wrong kind may reach them.
        if stored.dtype != expected.dtype or stored.ndim != expected.ndim:
            raise ValueError(f"{name} is not a {expected.ndim}-d array of {expected.dtype}")
        values.append(stored.copy())
    if isinstance(like, np.void):
        return cast(Part, np.array([tuple(values)], like.dtype)[0])
    return type(like)(*values)


def padded(array: NDArray[Any], length: int, axis: int = 0, fill: float = 0) -> NDArray[Any]:
    """The array, lengthened along an axis to at least `length`."""
    if array.shape[axis] >= length:
        return array
    shape = list(array.shape)
    shape[axis] = length
    result = np.full(shape, fill, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def nested(prefix: str, arrays: Arrays) -> Arrays:
    """Undo `nest`, leaving out the arrays under other prefixes."""
    start = f"{prefix}/"
    return {k.removeprefix(start): array for k, array in arrays.items() if k.startswith(start)}


def rearranged(array: NDArray[Any], sources: list[int | None]) -> NDArray[Any]:
    """The given rows in the given order, with a row of zeros for each None."""
    blank = len(array)
    return padded(array, blank + 1)[[blank if row is None else row for row in sources]]
