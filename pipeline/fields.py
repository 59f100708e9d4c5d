"""Finding an event in somebody else's JSON, by the `fields` settings.

A path is field names joined by dots. A name that has dots in it is found too.
"""

from collections.abc import Iterator
from typing import Any

from pipeline.errors import Cause, RefusedError, quoted
from pipeline.settings import Fields

MOST_DEPTH = 16


def as_event(document: dict[str, Any], fields: Fields) -> dict[str, Any]:
    """The same as an event in Granulo's own form. With no feature in it, it is a late label."""
    leaves = dict(_leaves(document, "", MOST_DEPTH))
    event = {"id": leaves.pop(fields.id, None), "label": leaves.pop(fields.label, None)}
    leaves.pop(fields.ts, None)
    features: dict[str, Any] = {}
    for path, value in leaves.items():
        if _is_within(path, fields.features) and not _is_within(path, fields.ignore):
            is_vector = type(value) is list and len(value) != 2  # two numbers are an interval
            features |= _numbered(path, value) if is_vector else {path: value}
    for path in (fields.id, fields.label):
        if any(_is_within(leaf, [path]) for leaf in leaves):
            raise RefusedError(Cause.BAD_FIELD, f"field {quoted(path)} must not be an object")
    return event | {"features": features or None}


def _leaves(document: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if type(value) is dict and depth:
            yield from _leaves(value, f"{prefix}{name}.", depth - 1)
        else:
            yield prefix + name, value


def _is_within(path: str, parents: list[str]) -> bool:
    return any(parent in ("*", path) or path.startswith(f"{parent}.") for parent in parents)


def _numbered(path: str, values: list[Any]) -> dict[str, Any]:
    return {f"{path}.{position}": value for position, value in enumerate(values, start=1)}
