"""Stored streams stay packed until they are needed, so that a partition can serve at once.

No result depends on when one is unpacked. Streams affect each other only through the quota, and a
checkpoint has its totals.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Self

from isal.isal_zlib import crc32

from granulo.pipeline.quota import Usage
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import PartName, Sealed
from granulo.pipeline.storage.envelope import FORMAT_VERSION, version_of
from granulo.pipeline.stream import Stream

TOTALS: PartName = ("", "totals")


class Totals(Sealed):
    """It is all that a partition needs to know of the streams that are still packed."""

    settings: int  # a checksum of those that the streams are known to fit
    usage: Usage
    irregular: list[str]  # the streams that can't be found by their keys' text

    @classmethod
    def of(cls, settings: ProcessorSettings, usage: Usage, irregular: set[str]) -> Self:
        return cls(crc32(settings.stream_json()), usage, sorted(irregular))

    @classmethod
    def among(cls, parts: Mapping[PartName, bytes], settings: ProcessorSettings) -> Self | None:
        """Returns None after a change of settings or format, when every stream must be checked."""
        if TOTALS not in parts or version_of(parts[TOTALS]) != FORMAT_VERSION:
            return None
        totals = cls.read(parts[TOTALS])
        return totals if totals.settings == crc32(settings.stream_json()) else None


class Streams(MutableMapping[str, Stream]):
    """It holds a partition's streams by name, in no fixed order. Reading one unpacks it."""

    def __init__(self) -> None:
        self.unpacked: dict[str, Stream] = {}
        self.packed = OrderedDict[str, Callable[[], None]]()  # each function adds its stream

    def __getitem__(self, name: str) -> Stream:
        self.unpack_one(name)
        return self.unpacked[name]

    def __setitem__(self, name: str, stream: Stream) -> None:
        self.unpacked[name] = stream

    def __delitem__(self, name: str) -> None:
        del self.unpacked[name]

    def __contains__(self, name: object) -> bool:
        return name in self.unpacked or name in self.packed

    def __iter__(self) -> Iterator[str]:
        return iter([*self.unpacked, *self.packed] if self.packed else self.unpacked)

    def __len__(self) -> int:
        return len(self.unpacked) + len(self.packed)

    def unpack_one(self, name: str) -> bool:
        """Returns whether it was packed."""
        if unpack := self.packed.pop(name, None):
            unpack()
        return unpack is not None

    def unpack(self, until: Callable[[], bool] = bool) -> None:
        """Unpack them all, or stop early `until` something is true."""
        while self.packed and not until():
            self.packed.popitem(last=False)[1]()
