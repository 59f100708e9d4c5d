"""Finding an event in somebody else's JSON, by the `fields` settings.

A path is field names, and positions in lists, joined by dots. A name with dots in it is found too.
"""

from typing import Any, NamedTuple

from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted
from granulo.pipeline.settings import Fields, Limits

MOST_DEPTH = 16
REMEMBERED_PLACES = 10_000


class Place(NamedTuple):
    path: str
    is_wanted: bool  # as a feature, or as the id, the label or the time
    leads_on: bool  # what is in an object or a list here may be wanted


class FieldFinder:
    def __init__(self, fields: Fields, limits: Limits) -> None:
        self._fields = fields
        self._limits = limits
        self._special = (fields.id, fields.label, fields.ts)
        self._most_found = limits.features + len(self._special)
        self._places: dict[tuple[str | None, str | int], Place] = {}  # by parent path and name

    def as_event(self, document: dict[str, Any]) -> dict[str, Any]:
        """The same in Granulo's own form."""
        features: dict[str, Any] = {}
        self._gather(None, document, MOST_DEPTH, features)
        event_id, label, _ = [features.pop(path, None) for path in self._special]
        # A producer with a fixed schema sends a late label with every feature null.
        is_label = None not in (event_id, label) and all(v is None for v in features.values())
        return {"id": event_id, "label": label, "features": None if is_label else features or None}

    def _gather(self, parent: str | None, branch: Any, depth: int, found: dict[str, Any]) -> None:
        """Only what is wanted is walked, so that the work is bounded by the limits."""
        for name, value in branch.items() if type(branch) is dict else enumerate(branch, 1):
            path, is_wanted, leads_on = self._places.get((parent, name)) or self._place(
                parent, name
            )
            if type(value) in (dict, list) and leads_on and depth:
                self._gather(path, value, depth - 1, found)
            elif is_wanted:
                if path in found or len(found) == self._most_found:
                    raise self._refusal(path, is_repeated=path in found)
                found[path] = value

    def _refusal(self, path: str, is_repeated: bool) -> RefusedError:
        if is_repeated:
            return RefusedError(Cause.BAD_FIELD, f"two fields have the path {quoted(path)}")
        return over_limit("the record has too many features", "features", self._limits.features)

    def _place(self, parent: str | None, name: str | int) -> Place:
        fields, path = self._fields, str(name) if parent is None else f"{parent}.{name}"
        is_feature = _is_within(path, fields.features) and not _is_within(path, fields.ignore)
        is_short = len(path) <= self._limits.text_length
        if is_feature and not is_short:
            problem = f"the path {quoted(path)} is too long"
            raise over_limit(problem, "text_length", self._limits.text_length)
        is_parent = any(p.startswith(f"{path}.") for p in (*self._special, *fields.features))
        is_special = path in self._special
        place = Place(path, is_feature or is_special, (is_feature or is_parent) and not is_special)
        if is_short and len(self._places) < REMEMBERED_PLACES:
            self._places[parent, name] = place
        return place


def _is_within(path: str, parents: list[str]) -> bool:
    return any(parent in ("*", path) or path.startswith(f"{parent}.") for parent in parents)
