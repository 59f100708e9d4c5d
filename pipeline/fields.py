"""Finding an event in somebody else's JSON, by the `fields` settings.

A path is field names, and positions in lists, joined by dots. A name with dots in it is found too.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pipeline.errors import over_limit, quoted
from pipeline.settings import Fields, Limits

MOST_DEPTH = 16


def as_event(document: dict[str, Any], fields: Fields, limits: Limits) -> dict[str, Any]:
    """The same in Granulo's own form."""
    special = (fields.id, fields.label, fields.ts)

    def leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        """Only what is wanted is walked, so that the work is bounded by the limits."""
        is_feature = _is_within(path, fields.features) and not _is_within(path, fields.ignore)
        leads_on = any(other.startswith(f"{path}.") for other in (*special, *fields.features))
        if is_feature and len(path) > limits.text_length:
            raise over_limit(
                f"the path {quoted(path)} is too long", "text_length", limits.text_length
            )
        if type(value) in (dict, list) and depth and path not in special:
            if is_feature or leads_on:
                for name, inner in value.items() if type(value) is dict else enumerate(value, 1):
                    yield from leaves(f"{path}.{name}", inner, depth - 1)
        elif is_feature or path in special:
            yield path, value

    found = (leaf for name, value in document.items() for leaf in leaves(name, value, MOST_DEPTH))
    features = dict(islice(found, limits.features + len(special) + 1))
    event_id, label, _ = (features.pop(path, None) for path in special)
    # A producer with a fixed schema sends a late label with every feature null.
    is_label = (
        event_id is not None
        and label is not None
        and set(map(type, features.values())) <= {type(None)}
    )
    return {"id": event_id, "label": label, "features": None if is_label else features or None}


def _is_within(path: str, parents: list[str]) -> bool:
    return any(parent in ("*", path) or path.startswith(f"{parent}.") for parent in parents)
