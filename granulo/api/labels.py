"""Labels as Python gives them, and the names that a stream has for them."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import islice
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from granulo.api.values import PLAIN, plain
from granulo.pipeline.inputs.meanings import as_name
from granulo.pipeline.stream import Stream

NO_NAME = ()  # the engine refuses this as a label, in its row


class Labels(dict[Any, Any]):
    """It holds the name of each label's class, by label.

    A class keeps the type that it first had. Equal values, such as True and 1, are one class.
    """

    def __init__(self, stream: Stream, given: Mapping[str, Any]) -> None:
        super().__init__({None: None})
        self._stream = stream
        self.given: dict[str, Any] = {}  # by name
        self._new = deque[Any]()  # the labels that have been named since `settle`
        # By name, those whose classes may start later: the default, and labels that came early.
        self._expected = dict(given)
        self.update({plain(label): name for name, label in given.items()})
        self._follow_classes()

    def __missing__(self, label: Any) -> Any:
        value = plain(label)
        if type(value) not in PLAIN or value in (math.inf, -math.inf):
            return NO_NAME
        if value not in self:
            self[value] = as_name(value, self._stream.classes) or None
            self._new.append(label)
        return self[value]

    def name(self, label: Any) -> Any:
        """Call `settle` once the stream has been given it."""
        try:
            return self[label]
        except TypeError:  # it has no hash
            return self.__missing__(label)

    def settle(self) -> None:
        """Keep those that have started a class. The others' events may have been refused."""
        stream = self._stream
        while self._new:
            name = self[value := plain(label := self._new.popleft())]
            if name in stream.classes or name in stream.early_names.values():
                self._expected.setdefault(name, label)
            else:
                del self[value]
        if len(self.given) < len(stream.classes):
            self._follow_classes()

    def state(self) -> dict[str, Any]:
        return self._expected | self.given

    def _follow_classes(self) -> None:
        stream = self._stream
        for name in islice(stream.classes, len(self.given), None):
            self._add(name, self._expected.get(name, stream.label_values.get(name, name)))

    def _add(self, name: str, label: Any) -> None:
        value = plain(label)
        is_wrapped = isinstance(label, np.generic | np.ndarray) or hasattr(label, "as_py")
        self.given[name] = value if is_wrapped else label
        self.setdefault(value, name)
        if not isinstance(value, str) and abs(value) < 2**63:
            self._stream.label_values[name] = value

    def sorted_names(self) -> list[str]:
        return sorted(self.given, key=lambda name: _rank(self.given[name]))


def in_order(labels: Iterable[Any]) -> list[Any]:
    """Return each class once, sorted."""
    return sorted({as_label(label): label for label in labels}.values(), key=_rank)


def _rank(label: Any) -> tuple[bool, Any]:
    """Numbers come before text."""
    return isinstance(value := plain(label), str), value


def as_array(labels: list[Any]) -> NDArray[Any]:
    """numpy would turn a mix of types into text."""
    is_uniform = len(set(map(type, labels))) == 1 and np.isscalar(labels[0])
    return np.array(labels, None if is_uniform and not isinstance(labels[0], Enum) else object)


def as_label(given: Any) -> Any:
    if type(label := plain(given)) not in PLAIN:
        raise ValueError(f"a label must be text, a number or a boolean, not {type(given).__name__}")
    return label


def labels_of(labels: Any) -> list[Any]:
    """List the labels of a sequence, or of a table or an array with one column."""
    if isinstance(labels, Mapping) or not (isinstance(labels, Iterable) or _shape(labels)):
        raise ValueError(f"give a label for each row, and not one {type(labels).__name__}")
    if (shape := _shape(labels))[1:] not in ((), (1,)):
        raise ValueError(f"the labels must be one column, but their shape is {shape}")
    column = nw.from_native(labels, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(column, nw.DataFrame):
        return column[:, 0].to_list()
    if isinstance(column, nw.Series):
        return column.to_list()
    if len(shape) == 2:
        return list(np.ravel(labels.toarray() if hasattr(labels, "toarray") else labels))
    found = list(labels)
    is_column = all(isinstance(one, list | tuple) and len(one) == 1 for one in found)
    return [one[0] for one in found] if is_column else found


def _shape(labels: Any) -> tuple[int, ...]:
    return tuple(getattr(labels, "shape", ()))
