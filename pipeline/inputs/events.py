"""Events and labels, whatever format they came in."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import final

import msgspec

EventId = str | int


class Interval(msgspec.Struct, array_like=True, frozen=True, gc=False):
    low: float
    high: float

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise ValueError("its ends are reversed")


class Category(msgspec.Struct, frozen=True, gc=False):
    """Text that is a name, though it may look like a measurement."""

    category: str


class Unreadable(msgspec.Struct, frozen=True, gc=False):
    """Something that was sent in place of a value. It is treated as missing, and counted."""


Value = float | int | bool | str | Interval | Category | Unreadable | None
UNREADABLE = Unreadable()
Answer = str | dict[str, float] | Unreadable | None  # a class, or probabilities by class


@final
class Event(msgspec.Struct, gc=False):
    """A feature that is None is the same as one that is not named."""

    names: tuple[str, ...]  # events that share one tuple are encoded more quickly
    values: Sequence[Value]
    id: EventId | None = None
    label: str | None = None
    ts: float | str | None = None
    incumbent: Answer = None
    stream: str | None = None  # by `fields.stream`

    @property
    def features(self) -> dict[str, Value]:
        return dict(zip(self.names, self.values, strict=True))

    def change(self, features: Mapping[str, Value]) -> None:
        """Give new values to some of its features."""
        self.values = list((self.features | dict(features)).values())


@final
class Label(msgspec.Struct, gc=False):
    """The class of an event that came in another record."""

    id: EventId
    label: str
    stream: str | None = None


RecordValue = bytes | Event | Label | None  # files and generators need no trip through JSON


@lru_cache(maxsize=16)
def list_names(count: int) -> tuple[str, ...]:
    """What features are called where an event gives them as a list."""
    return tuple(f"x{number}" for number in range(1, count + 1))


def to_json(item: Event | Label) -> bytes:
    if isinstance(item, Label):
        return msgspec.json.encode({"id": item.id, "label": item.label})
    fields = {
        "id": item.id,
        "features": item.features,
        "label": item.label,
        "ts": item.ts,
        "incumbent": item.incumbent,
    }
    return msgspec.json.encode({name: v for name, v in fields.items() if v is not None})
