"""When each stream of a partition had its events, which tells where a key is now.

Adding partitions moves keys, and each leaves a stream of its name behind. No result depends on
these times, so they follow the worker's clock: a record's own timestamp may be anything.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import msgspec

from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.storage.checkpoints import PartName
from granulo.pipeline.storage.envelope import reading_contents, seal, unseal

ACTIVITY: PartName = ("", "activity")
SILENT_SECONDS = 600  # after a move, a producer may take 5 minutes to learn of new partitions


class Active(NamedTuple):
    """In seconds since 1970. Both are 0 for a stream with no event since 0.2.0."""

    last: float = 0
    first: float = 0

    def has_succeeded(self, other: "Active") -> bool:
        """Whether the key has moved here from there, and does not go to both."""
        return other.last < self.first or other.last < self.last - SILENT_SECONDS


class Activity:
    def __init__(self, parts: Mapping[PartName, bytes]) -> None:
        self._streams: dict[str, Active] = {}
        if ACTIVITY in parts:
            with reading_contents():
                stored = unseal(parts[ACTIVITY])
                self._streams = msgspec.msgpack.decode(stored, type=dict[str, Active])

    def of(self, name: str) -> Active:
        return self._streams.get(name, Active())

    def note(self, step: Iterable[Outputs], now: float) -> None:
        """Labels don't count, since one that names no stream finds its event wherever that is."""
        for name in {b.stream for outputs in step for b in outputs.batches if b.result.predictions}:
            known = self._streams.get(name)
            self._streams[name] = Active(now, known.first if known else now)

    def as_part(self, is_stored: Callable[[str], bool]) -> bytes | None:
        self._streams = {name: one for name, one in self._streams.items() if is_stored(name)}
        return seal(msgspec.msgpack.encode(self._streams)) if self._streams else None
