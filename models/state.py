"""A model's state as a flat mapping of plain arrays, which is how it is stored."""

import itertools
from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import scattered

Arrays = dict[str, NDArray[Any]]
PackedArray = tuple[str, tuple[int, ...], bytes]  # numpy's name for its type, its shape, its data
Part = TypeVar("Part")
Name = TypeVar("Name")

COUNTS = range(2**62)
_growths = itertools.count()


def flatten(prefix: str, part: Any) -> Arrays:
    """Name the arrays of a named tuple, or the scalars of a record."""
    return {f"{prefix}.{field}": array for field, array in _fields(part)}


def _fields(part: Any) -> Iterable[tuple[str, NDArray[Any]]]:
    return zip(part._fields, map(np.asarray, part), strict=True)


def packed(arrays: Arrays) -> dict[str, PackedArray]:
    return {name: (array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}


class StoredState:
    """Arrays as they came from storage. Kernels check no bounds, so each is checked on its way in.

    Every method raises ValueError, naming the array, for one that is not as it should be.
    """

    def __init__(self, arrays: Arrays, classes: int, prefix: str = "") -> None:
        self.classes = classes  # of the stream
        self._arrays = arrays
        self._prefix = prefix

    @classmethod
    def unpacked(cls, arrays: dict[str, PackedArray], classes: int) -> "StoredState":
        """Undo `packed`."""
        named = arrays.items()
        return cls(
            {n: np.frombuffer(data, kind).reshape(s) for n, (kind, s, data) in named}, classes
        )

    def shape(self, name: str) -> tuple[int, ...]:
        return self._find(name).shape

    def nested(self, prefix: str) -> "StoredState":
        """Undo `nest`."""
        return StoredState(self._arrays, self.classes, f"{self._prefix}{prefix}/")

    def length(self, name: str, most: int | None = None) -> int:
        stored = self._find(name)
        fits = stored.ndim > 0 and (most is None or len(stored) <= most)
        self.require(fits, name, f"can't have the shape {stored.shape}")
        return len(stored)

    def array(self, name: str, like: NDArray[Any], within: range | None = COUNTS) -> NDArray[Any]:
        """A copy, which must have the type and shape of `like`, and integers `within` a range."""
        stored = self._find(name)
        if stored.dtype.str == like.dtype.str:  # named fields are stored as plain bytes
            stored = stored.view(like.dtype)
        if stored.dtype != like.dtype or stored.shape != like.shape:
            self.require(False, name, f"is {_kind(stored)}, and not {_kind(like)}")
        if stored.dtype.kind in "iu" and stored.size and within is not None:
            flat = stored.ravel()  # argmin and argmax are called much more quickly than min and max
            fits = flat.item(flat.argmin()) in within and flat.item(flat.argmax()) in within
            self.require(fits, name, "holds a number that is out of range")
        return stored.copy()

    def load(self, prefix: str, like: Part, **within: range | None) -> Part:
        """Undo `flatten`. Fields that serve as indices need their ranges."""
        values = [
            self.array(f"{prefix}.{field}", expected, within.get(field, COUNTS))
            for field, expected in _fields(like)
        ]
        return type(like)(*values)

    def require(self, condition: bool | np.bool_, name: str, problem: str) -> None:
        if not condition:
            raise ValueError(f"{self._prefix}{name} {problem}")

    def _find(self, name: str) -> NDArray[Any]:
        if (stored := self._arrays.get(self._prefix + name)) is None:
            raise ValueError(f"{self._prefix}{name} is missing")
        return stored


class Stored(Protocol):
    def state(self) -> Arrays: ...

    def restore(self, stored: StoredState) -> None: ...


def _kind(array: NDArray[Any]) -> str:
    return f"{array.dtype}{list(array.shape)}"


def padded(array: NDArray[Any], length: int, axis: int = 0, fill: float = 0) -> NDArray[Any]:
    """The array, lengthened along an axis to at least `length`."""
    if array.shape[axis] >= length:
        return array
    shape = list(array.shape)
    shape[axis] = length
    result = np.zeros(shape, array.dtype)
    if fill:
        result.fill(fill)
    if array.size:
        result[tuple(map(slice, array.shape))] = array
    return result


def spare_for(length: int) -> int:
    """Returns the room to add to an array that grows. No result may depend on it.

    It differs from call to call, so that a fleet's arrays don't all have to grow at once.
    """
    return int(length * (0.25 + 0.5 * scattered(next(_growths))))


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def positions_in(before: list[Name], names: list[Name]) -> list[int | None]:
    return [before.index(name) if name in before else None for name in names]


def rearranged(array: NDArray[Any], sources: list[int | None]) -> NDArray[Any]:
    """The given rows in the given order, with a row of zeros for each None."""
    blank = len(array)
    return padded(array, blank + 1)[[blank if row is None else row for row in sources]]
