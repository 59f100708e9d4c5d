"""What a partition has been told to forget, so that no earlier model brings it back."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np

from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.erasing import erase
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import FORGOTTEN, PartName
from granulo.pipeline.storage.envelope import reading_contents, unseal
from granulo.pipeline.stream import Stream


class Entity(msgspec.Struct, frozen=True):
    """It is also the value of the command `forget`."""

    feature: str
    code: Annotated[int, msgspec.Meta(ge=1, le=2**52)]  # of its value, so a hash

    def may_be_key(self, settings: ProcessorSettings) -> bool:
        """A record's key does not say what it names, but `fields.stream` does."""
        return settings.stream_per == "key" and settings.stream_path in (None, self.feature)

    def is_all_of(self, stream: Stream) -> bool:
        """Whether the stream's key is this entity. Shop 7 has other cards than card 7."""
        if code_of(stream.name) != self.code or not self.may_be_key(stream.settings):
            return False
        schema = stream.schema
        if (column := schema.index.get((self.feature, "category"))) is not None:
            return schema.vocabulary.has_only(column, self.code)
        if (column := schema.index.get((self.feature, "number"))) is not None:
            points = stream.models.alarms.state()["outliers/sample.points"][column]
            return len(np.unique(points[~np.isnan(points)])) <= 1
        return True


class Forgotten:
    """It holds those entities in order, and the last `version` of each stream that was removed."""

    def __init__(self) -> None:
        self.has_changed = False
        self.entities: list[Entity] = []
        # These two are by the code of a stream's name. The first counts the entities before it.
        self._streams: dict[int, int] = {}
        self._versions: dict[int, int] = {}

    @classmethod
    def among(cls, parts: Mapping[PartName, bytes]) -> "Forgotten":
        own = cls()
        if FORGOTTEN in parts:
            with reading_contents():
                own.restore(unseal(parts[FORGOTTEN]))
        return own

    def add(self, code: int, features: list[str], is_key: bool) -> None:
        if is_key:
            self._streams[code] = len(self.entities)
            self._versions.pop(code, None)
        self.entities += [Entity(feature, code) for feature in features]
        self.has_changed = True

    def erase_from(self, stream: Stream, since: int = 0) -> int:
        """All but the first `since` entities. Returns how many of their events the stream kept."""
        codes = defaultdict[str, list[int]](list)
        for entity in self.entities[since:]:
            codes[entity.feature].append(entity.code)
        return sum(erase(stream, name, np.array(own, float)) for name, own in codes.items())

    def has_stream(self, name: str, since: int = 0) -> bool:
        """Whether its key is among all but the first `since` entities."""
        return bool(self._streams) and self._streams.get(code_of(name), -1) >= since

    def note_removal(self, stream: Stream) -> None:
        self._versions[code_of(stream.name)], self.has_changed = stream.version, True

    def note_start(self, stream: Stream) -> None:
        self.has_changed |= self._versions.pop(code_of(stream.name), None) is not None

    def next_version(self, name: str) -> int:
        """For a stream that starts, so that none of its versions can pass for an earlier one's."""
        return self._versions.get(code_of(name), -1) + 1

    def state(self) -> bytes:
        return msgspec.msgpack.encode((self.entities, self._streams, self._versions))

    def restore(self, state: memoryview) -> None:
        form = tuple[list[Entity], dict[int, int], dict[int, int]]
        self.entities, self._streams, self._versions = msgspec.msgpack.decode(state, type=form)
