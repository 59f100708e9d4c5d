"""Decoding flat records quickly, with a compiled check for the names that keep coming.

It takes only tidy events within the limits. The general decoder gives the same result for those.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from granulo.pipeline.decoding.changes import FLATTENED_MARKS
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.fields import BRANCHES, UNAVAILABLE, special_paths
from granulo.pipeline.decoding.shapes import RECORDS_PER_BUILD, strict_struct, tidy_types
from granulo.pipeline.inputs.events import Event, Label, RecordValue
from granulo.pipeline.inputs.meanings import tidy_name
from granulo.pipeline.settings import Fields, Limits


class Shape(NamedTuple):
    names: tuple[str, ...]  # of the features, which come after the special parts
    from_json: Callable[[bytes], Any]
    from_document: Callable[[dict[str, Any]], Any]


class FlatDecoder(Decoder):
    def __init__(self, limits: Limits, fields: Fields) -> None:
        super().__init__(limits, fields)
        self._fields, self._most_bytes = fields, limits.record_bytes
        self._shape: Shape | None = None
        self._pause = 0  # in records, until another may be built

    def decode(self, value: RecordValue | dict[str, Any], key: bytes = b"") -> Event | Label | None:
        if (shape := self._shape) is None:
            return super().decode(value)
        try:
            if type(value) is dict:
                parts = astuple(shape.from_document(value))
            elif type(value) is bytes and len(value) <= self._most_bytes:
                parts = astuple(shape.from_json(value))
            else:
                return super().decode(value)
        except (ValueError, RecursionError):
            return super().decode(value)
        event_id, label, stream, ts, incumbent = parts[:5]
        values = parts[5 : 5 + len(shape.names)]
        may_be_label = values[0] is None and values.count(None) == len(values)
        if may_be_label or UNAVAILABLE in parts:
            return super().decode(value)
        return Event(
            shape.names,
            values,
            event_id,
            None if label is None else tidy_name(f"{label}") or None,
            ts,
            None if incumbent is None else self._answer(incumbent),
            None if stream is None else tidy_name(f"{stream}") or None,
        )

    def _from_document(self, document: dict[str, Any]) -> Event | Label | None:
        item = super()._from_document(document)
        self._pause -= 1
        if (
            self._pause <= 0
            and type(item) is Event
            and BRANCHES.isdisjoint(map(type, document.values()))
            and FLATTENED_MARKS.isdisjoint(document)
        ):
            self._shape, self._pause = (
                _shape(document, item.names, self._fields, self._limits),
                RECORDS_PER_BUILD,
            )
        return item


def _shape(
    document: dict[str, Any], names: tuple[str, ...], fields: Fields, limits: Limits
) -> Shape | None:
    number, whole, text = tidy_types(limits)
    name, plain = text | whole | None, float | int | str | bool | None
    paths, wanted = (
        special_paths(fields),
        (name, name, name, float | str | None, number | whole | text | None),
    )
    kinds: list[Any] = [kind if path else None for path, kind in zip(paths, wanted, strict=True)]
    special = [path or f"(none {position})" for position, path in enumerate(paths)]
    ignored = [path for path in document if path not in names and path not in special]
    kinds += [number | whole | text | bool | None] * len(names) + [plain] * len(ignored)
    renamed = {
        f"value{position}": path for position, path in enumerate((*special, *names, *ignored))
    }
    try:
        kind = strict_struct(
            [(field, k, None) for field, k in zip(renamed, kinds, strict=True)], rename=renamed
        )
    except ValueError:  # msgspec takes no name that needs escaping in JSON, or that comes twice
        return None
    return Shape(names, msgspec.json.Decoder(kind).decode, partial(msgspec.convert, type=kind))
