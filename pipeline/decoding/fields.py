"""Finding an event in somebody else's JSON, by the `fields` settings.

A path is field names, and positions in lists, joined by dots. A name with dots in it is found too.
"""

from itertools import repeat
from operator import countOf
from typing import Any

from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted, too_long
from granulo.pipeline.settings import Fields, Limits

MOST_DEPTH = 16
REMEMBERED_PLACES = 10_000
BRANCHES = frozenset({dict, list})
UNAVAILABLE = "__debezium_unavailable_value"  # a column that the database left out of a change

# A path; whether it is a feature or another part of an event; and whether what it holds may be.
Place = tuple[str, bool, bool]


class FieldFinder:
    def __init__(self, fields: Fields, limits: Limits) -> None:
        self._fields = fields
        self._limits = limits
        self._special = special_paths(fields)
        self._most_found = limits.features + len(self._special)
        self._places: dict[str | None, dict[str | int, Place]] = {}  # by parent path, then name
        self._remembered = 0

    def find(self, document: dict[str, Any]) -> tuple[Any, ...]:
        """The features, and then the parts that `special_paths` lists."""
        features: dict[Any, Any] = {}
        self._gather(None, document, MOST_DEPTH, features)
        if UNAVAILABLE in features.values():
            features = {path: None if v == UNAVAILABLE else v for path, v in features.items()}
        event_id, label, *others = map(features.pop, self._special, repeat(None))
        # A producer with a fixed schema sends a late label with every feature null.
        is_label = (
            event_id is not None
            and label is not None
            and countOf(features.values(), None) == len(features)
        )
        return None if is_label else features or None, event_id, label, *others

    def _gather(self, parent: str | None, branch: Any, depth: int, found: dict[str, Any]) -> None:
        """Only what is wanted is walked, so that the work is bounded by the limits."""
        places, most = self._places.get(parent, {}), self._most_found
        for name, value in branch.items() if type(branch) is dict else enumerate(branch, 1):
            path, is_wanted, leads_on = places.get(name) or self._place(parent, name)
            if type(value) in BRANCHES and leads_on and depth:
                self._gather(path, value, depth - 1, found)
            elif is_wanted:
                if path in found or len(found) == most:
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
            raise too_long(f"the path {quoted(path)}", self._limits.text_length)
        is_parent = any(p and p.startswith(f"{path}.") for p in (*self._special, *fields.features))
        is_special = path in self._special
        place = path, is_feature or is_special, (is_feature or is_parent) and not is_special
        if is_short and self._remembered < REMEMBERED_PLACES:
            self._places.setdefault(parent, {})[name] = place
            self._remembered += 1
        return place


def special_paths(fields: Fields) -> tuple[str | None, ...]:
    """Of the id, the label, the stream, the time and the incumbent's answer."""
    incumbent = fields.incumbent or ("incumbent" if fields.incumbent_class else None)
    return fields.id, fields.label, fields.stream, fields.ts, incumbent


def _is_within(path: str, parents: list[str]) -> bool:
    return any(parent in ("*", path) or path.startswith(f"{parent}.") for parent in parents)
