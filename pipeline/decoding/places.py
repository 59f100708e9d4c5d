"""Where the parts of an event are: in Granulo's own form, or by the `fields` settings.

A path is field names, and positions in lists, joined by dots. A name with dots in it is found too.
"""

import struct

import numpy as np

from granulo.pipeline.decoding.memo import Memo
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.formats.documents import label_paths
from granulo.pipeline.settings import Fields, ProcessorSettings

# The forms of documents. Each is a branch to start from, and the last holds the first's features.
OWN_FORM, EVENT_PATHS, LABEL_PATHS, OWN_FEATURES = range(4)
ID, LABEL, STREAM, TIME, INCUMBENT, FEATURE, FEATURES, IGNORED, TOO_LONG, PASSED_OVER = range(10)
ENTITY = 10  # that a ticket names
OWN_ROLES = {
    "id": ID,
    "label": LABEL,
    "stream": STREAM,
    "ts": TIME,
    "incumbent": INCUMBENT,
    "features": FEATURES,
    "entity": ENTITY,
}
NO_BRANCH = -1
# A place has the branch that it starts. A list of words there is one value, if it may be tags.
PLACE = np.dtype([("name", "<i8"), ("role", "<i2"), ("may_be_tags", "<i2"), ("branch", "<i4")])
PACKED = struct.Struct("<qhhi")
MOST_CHARACTERS = 2**23  # of the paths that are remembered, each counted with what it takes
OVERHEAD = 100


class Places:
    """It holds what is at each path that it has met. Its `memo` answers for a key in a branch."""

    def __init__(self, settings: ProcessorSettings) -> None:
        self.names: dict[int, str] = {}  # of features, by code
        self._names_streams = bool(settings.stream_path)
        self._entity = settings.label_fields.entity
        self._most = settings.limits.text_length
        self._fields = {EVENT_PATHS: settings.paths, LABEL_PATHS: label_paths(settings)}
        self._texts = {name for name, kind in settings.features.items() if kind == "text"}
        self._named = list(settings.feature_types)  # the paths that the settings have
        for own in filter(None, self._fields.values()):
            self._named += filter(None, (*special_paths(own), *own.features, *own.ignore))
        self._branches: list[tuple[int, str | None]] = [(form, None) for form in range(4)]
        self._known: dict[tuple[int, int, bytes], bytes] = {}
        self._characters = 0
        self.memo = Memo.of(self, PLACE)

    @property
    def is_full(self) -> bool:
        return self._characters > MOST_CHARACTERS

    def __call__(self, key: bytes) -> bytes:
        branch, position = self.memo.context.tolist()  # which is 0 in a map
        if (place := self._known.get((branch, position, key))) is None:
            form, parent = self._branches[branch]
            name = f"{'x' * (form == OWN_FEATURES)}{position}" if position else key.decode()
            path = name if parent is None else f"{parent}.{name}"
            place = self._place(form, path)
            _, role, _, own_branch = PACKED.unpack(place)
            # No limit counts the ignored ones, and they can be worked out again.
            if role != IGNORED or own_branch != NO_BRANCH or not self.is_full:
                self._known[branch, position, key] = place
                self._characters += len(path) + OVERHEAD
        return place

    def _place(self, form: int, path: str) -> bytes:
        branch, may_be_tags = NO_BRANCH, False
        if fields := self._fields.get(form):
            role, leads_on = _role_by_paths(fields, path)
            if form == LABEL_PATHS and self._entity:  # any id is the ticket's own
                role = ENTITY if path == self._entity and role != STREAM else role
                role, leads_on = (
                    IGNORED if role == ID else role,
                    leads_on or self._entity.startswith(f"{path}."),
                )
            if role == FEATURE and not any(own.startswith(f"{path}.") for own in self._named):
                may_be_tags, leads_on = True, leads_on and path not in self._texts
            if leads_on:
                branch = len(self._branches)
                self._branches.append((form, path))
        else:
            role = FEATURE if form == OWN_FEATURES else OWN_ROLES.get(path, IGNORED)
            role = IGNORED if role == STREAM and not self._names_streams else role
            role = IGNORED if role == ENTITY and not self._entity else role
            branch = OWN_FEATURES if role == FEATURES else NO_BRANCH
        if role == IGNORED:
            return PACKED.pack(0, role, False, branch)
        self.names[code := code_of(path)] = path
        if role == FEATURE and len(path) > self._most:
            return PACKED.pack(code, TOO_LONG, False, NO_BRANCH)
        return PACKED.pack(code, role, may_be_tags, branch)


def special_paths(fields: Fields) -> tuple[str | None, ...]:
    """Of the id, the label, the stream, the time and the incumbent's answer."""
    incumbent = fields.incumbent or ("incumbent" if fields.incumbent_class else None)
    return fields.id, fields.label, fields.stream, fields.ts, incumbent


def _role_by_paths(fields: Fields, path: str) -> tuple[int, bool]:
    """And whether what it holds is wanted. Nothing else is walked, which bounds the work."""
    if path in (special := special_paths(fields)):
        return special.index(path), False
    if is_within(path, fields.features) and not is_within(path, fields.ignore):
        return FEATURE, True
    return IGNORED, any(p and p.startswith(f"{path}.") for p in (*special, *fields.features))


def is_within(path: str, parents: list[str]) -> bool:
    return any(parent in ("*", path) or path.startswith(f"{parent}.") for parent in parents)
