"""What a partition has been told to forget, so that no earlier model brings it back."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from granulo.models.ensemble.words.tokens import hash_of_phrase
from granulo.pipeline.decoding.readings import code_of, reading_of
from granulo.pipeline.decoding.words import phrases_of, shortened
from granulo.pipeline.erasing import code_of_phrase, code_of_value, codes_of_numbers, erase
from granulo.pipeline.features.categories import UNNAMED
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import FORGOTTEN, PartName
from granulo.pipeline.storage.envelope import reading_contents, unseal
from granulo.pipeline.stream import Stream

Code = Annotated[int, msgspec.Meta(ge=1, le=2**52)]
Hash = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Entity(msgspec.Struct, frozen=True, omit_defaults=True):
    """It holds hashes of a value, for each type that its feature may have.

    It is also the value of the command `forget`.
    """

    feature: str
    code: Code  # as a category, or a stream's name
    numbers: list[Code] = []  # in double and in single precision
    phrases: dict[Code, Hash] = {}

    @classmethod
    def of(cls, feature: str, value: Any, text_length: int) -> "Entity":
        """Raises ValueError for a value that can name no entity."""
        value = shortened(value, text_length)
        phrases = {code_of_phrase(one): hash_of_phrase(one) for one in phrases_of(value)}
        return cls(feature, code_of_value(value), _number_codes(value), phrases)

    @property
    def key(self) -> bytes:
        """Its command has a key of its own, or compaction could drop it."""
        return b"forget-%d" % self.code

    def in_roles(self, features: list[str]) -> list["Entity"]:
        return [msgspec.structs.replace(self, feature=feature) for feature in features]

    def is_in(self, value: Any) -> bool:
        """Whether an event with that value of its feature is this entity's, by any type."""
        phrases = set(map(code_of_phrase, phrases_of(value)))
        return (
            reading_of(value).code == self.code
            or bool(self.numbers and self.numbers == _number_codes(value))
            or bool(self.phrases and self.phrases.keys() <= phrases)
        )

    def may_be_key(self, settings: ProcessorSettings) -> bool:
        """A record's key does not say what it names, but `fields.stream` does."""
        return settings.stream_per == "key" and settings.stream_path in (None, self.feature)

    def is_all_of(self, stream: Stream) -> bool:
        """Whether the stream's key is this entity. Shop 7 has other cards than card 7."""
        if code_of(stream.name) != self.code or not self.may_be_key(stream.settings):
            return False
        schema, sampled = stream.schema, stream.models.alarms.outliers.sampled
        if (column := schema.index.get((self.feature, "category"))) is not None:
            # An unnamed category may be from the file for any stream, and never have come here.
            names = schema.columns[column].categories
            named = {code_of(name) for name in names if not name.startswith(UNNAMED)}
            return named <= {self.code} and set(sampled(column)) <= {np.float32(self.code)}
        if (column := schema.index.get((self.feature, "number"))) is not None:
            return set(codes_of_numbers(sampled(column))) <= set(self.numbers)
        return True


def _number_codes(value: Any) -> list[int]:
    if (reading := reading_of(value)).low != reading.high:  # it is an interval, or no number
        return []
    with np.errstate(over="ignore"):
        return [codes_of_numbers(np.array([reading.low], kind))[0] for kind in ("f8", "f4")]


def erase_all(stream: Stream, entities: Iterable[Entity]) -> Counter[str]:
    """Returns how many of their `events` and `histories` it had, and what else it found."""
    by_feature, found = defaultdict[str, list[Entity]](list), Counter[str]()
    for entity in entities:
        by_feature[entity.feature].append(entity)
    for feature, own in by_feature.items():
        codes = np.array([code for one in own for code in (one.code, *one.numbers)], float)
        found += erase(stream, feature, codes, [one.phrases for one in own])
    return found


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

    def add(self, entity: Entity, roles: list[str], is_key: bool) -> None:
        if is_key:
            self._streams[entity.code] = len(self.entities)
            self._versions.pop(entity.code, None)
        self.entities += entity.in_roles(roles)
        self.has_changed = True

    def erase_from(self, stream: Stream, since: int = 0) -> Counter[str]:
        """All but the first `since` entities."""
        return erase_all(stream, self.entities[since:])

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
