"""Keeping ids and raw times, in somebody else's JSON, from being learned.

A row's own id and a merchant's id look alike, so a field with such a name is left out until its
values are seen to repeat. A feature that the stream already has, or that is named in the settings,
is never left out.
"""

import msgspec
from msgspec.structs import replace
from xxhash import xxh32_intdigest

from granulo.pipeline.errors import quoted
from granulo.pipeline.features.encoder import Encoder
from granulo.pipeline.inputs.events import Event, Value
from granulo.pipeline.inputs.meanings import (
    is_id_name,
    is_placeholder,
    is_raw_time,
    is_time_name,
    may_be_id,
)
from granulo.pipeline.settings import ProcessorSettings

REMEMBERED_VALUES = 256
TELLING_REPEATS = 3
MOST_WATCHED = 20  # fields, in a stream


class Watched(msgspec.Struct, array_like=True):
    is_time: bool
    repeats: int = 0
    seen: dict[int, int] = {}  # hashes of a value and of its event's id, as a retry is no repeat


class Screen:
    def __init__(self, settings: ProcessorSettings, encoder: Encoder) -> None:
        self.watched: dict[str, Watched] = {}  # the fields that are being left out
        self._encoder = encoder
        self._named = {*settings.features, *(settings.paths.features if settings.paths else ())}
        self._names: tuple[str, ...] = ()
        self._unknown: list[int] = []  # positions among those
        self._features = 0  # that the stream had then

    def screened(self, event: Event) -> Event:
        known = self._encoder.schema.votes
        if event.names is not self._names or len(known) != self._features:
            self._names, self._features = event.names, len(known)
            unknown = (n not in known and n not in self._named for n in event.names)
            positions = [position for position, is_unknown in enumerate(unknown) if is_unknown]
            self._unknown = sorted(positions, key=event.names.__getitem__)
        if not self._unknown:
            return event
        values = list(event.values)
        for position in self._unknown:
            if self._is_left_out(event.names[position], values[position], event):
                values[position] = None
        return replace(event, values=values)

    def peek(self, event: Event) -> Event:
        """As `screened`, but it notes nothing, and so no id is seen to repeat."""
        known = self._encoder.schema.votes
        values = [
            None
            if name not in known and name not in self._named and self._is_suspect(name, v)
            else v
            for name, v in zip(event.names, event.values, strict=True)
        ]
        return replace(event, values=values)

    def note(self) -> str | None:
        """What the user should know of the fields that are left out."""
        kinds = {
            name: "time" if watched.is_time else "id" for name, watched in self.watched.items()
        }
        if not kinds:
            return None
        listed = ", ".join(f"{quoted(name)} ({kind})" for name, kind in sorted(kinds.items()))
        wants_time = "time" in kinds.values() and not self._encoder.schema.has_time
        advice = (
            " To learn the hour and weekday of a time, name it in fields.ts." if wants_time else ""
        )
        return f"These fields are not learned: {listed}. List them in fields.ignore.{advice}"

    def _is_suspect(self, name: str, value: Value) -> bool:
        if is_placeholder(value):
            return name in self.watched or is_id_name(name) or is_time_name(name)
        return is_raw_time(name, value) or may_be_id(name, value)

    def _is_left_out(self, name: str, value: Value, event: Event) -> bool:
        if not (is_suspect := self._is_suspect(name, value)) or is_placeholder(value):
            return is_suspect
        watched, is_time = self.watched.get(name), is_raw_time(name, value)
        if watched is None:
            if len(self.watched) == MOST_WATCHED:
                return is_time
            watched = self.watched[name] = Watched(is_time)
        if is_time:
            return True
        if len(watched.seen) == REMEMBERED_VALUES:
            watched.seen.clear()
        key, own = xxh32_intdigest(f"{value}".encode()), xxh32_intdigest(f"{event.id}".encode())
        watched.repeats += key in watched.seen and (event.id is None or watched.seen[key] != own)
        watched.seen[key] = own
        if watched.repeats < TELLING_REPEATS or not self._encoder.has_room_for_feature():
            return True
        del self.watched[name]
        self._encoder.fix_type(name, "category")  # though it may be a number
        return False
