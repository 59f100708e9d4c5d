"""The names that a stream has met in its events, and what it takes each of them for."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from granulo.models.arrays import NONE
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.features.index import index_of
from granulo.pipeline.inputs.meanings import as_category
from granulo.pipeline.settings import FeatureType

# A field of the first three kinds has had no value that tells its type. Their values
# are missing as a category's would be, as a number's, or if they are placeholders too.
UNKNOWN, UNSEEN, SUSPECT, NUMBER, CATEGORY, TEXT, ID, TIME = range(8)  # the last two are left out
KINDS: dict[FeatureType, int] = {"number": NUMBER, "category": CATEGORY, "text": TEXT}
TYPES = {kind: name for name, kind in KINDS.items()}
SETTLED_LEAD = 20
FIELD = np.dtype(
    [
        ("key", "<i8"),  # its name's code
        ("stray", "<f8"),  # the code of the last word among numbers; one that repeats counts once
        ("true", "<f8"),  # these two are booleans' codes, as an old model may spell them its way
        ("false", "<f8"),
        ("unlabelled", "<i8"),  # these two say whether events usually have it
        ("labelled", "<i8"),
        ("number", "<i4"),  # these three are its columns, or NONE
        ("category", "<i4"),
        ("text", "<i4"),  # a category may have one too
        ("watch", "<i2"),  # of an id
        ("kind", "i1"),
        ("lead", "i1"),  # by how many values its type leads the other
        ("is_fixed", "?"),  # by the user, so that values have no say
        ("has_statistics", "?"),
    ],
    align=True,
)
BOOLEAN_CODES = code_of("true"), code_of("false")
BLANK = np.array((0, 0, *BOOLEAN_CODES, 0, 0, NONE, NONE, NONE, *[0] * 5), FIELD).tobytes()
VOTE = ["kind", "lead", "stray", "is_fixed"]  # the parts of a field that a `TypeVote` stores
REMEMBERED_VALUES = 256
WATCH = np.dtype([("repeats", "<i8"), ("values", "<i8")])


class TypeVote(msgspec.Struct, array_like=True):
    """A feature, as it is stored."""

    type: FeatureType
    lead: Annotated[int, msgspec.Meta(ge=0, le=SETTLED_LEAD)]
    stray: float
    is_fixed: bool


class LeftOut(msgspec.Struct, array_like=True):
    """An id or a time, as it is stored."""

    is_time: bool
    repeats: int = 0
    values: Annotated[int, msgspec.Meta(ge=0)] = 0
    seen: bytes = b""


class Fields:
    """It holds a table with a row for each name, after a blank one that stands for all others.

    Kernels change its votes in place. `add` replaces its arrays, and then calls `on_growth`.
    """

    def __init__(self, votes: Mapping[str, TypeVote]) -> None:
        self.on_growth: Callable[[], None] = lambda: None
        self.rows: dict[str, int] = {}  # by name
        self.features: dict[str, int] = {}  # the rows of those that are learned
        self.table = np.frombuffer(BLANK, FIELD)
        self.watches = np.zeros(0, WATCH)
        self.seen = np.zeros((0, 2, REMEMBERED_VALUES), np.uint32)  # values, and their events' ids
        self.add({name: KINDS[vote.type] for name, vote in votes.items()})
        for part in VOTE[1:]:
            self.table[part][1:] = [getattr(vote, part) for vote in votes.values()]

    @property
    def types(self) -> dict[str, FeatureType]:
        kinds = self.table["kind"].tolist()
        return {name: TYPES[kinds[row]] for name, row in self.features.items()}

    @property
    def votes(self) -> dict[str, TypeVote]:
        parts = self.table[VOTE].tolist()
        return {n: TypeVote(TYPES[parts[r][0]], *parts[r][1:]) for n, r in self.features.items()}

    def kind_of(self, name: str) -> int:
        return int(self.table["kind"][self.rows.get(name, 0)])

    def fills(self, name: str, column: FeatureType) -> bool:
        """Whether a feature's values go to its column of that type. A category may have words."""
        kind, is_fixed = self.table[["kind", "is_fixed"]].item(self.rows[name])
        return bool(kind == KINDS[column] or (kind, column, is_fixed) == (CATEGORY, "text", False))

    def add(self, kinds: Mapping[str, int]) -> None:
        """Add names with their kinds, or decide those that had no type."""
        new = [name for name in kinds if name not in self.rows]
        self.rows |= {name: row for row, name in enumerate(new, len(self.table))}
        self.table = np.frombuffer(bytearray(self.table.tobytes() + BLANK * len(new)), FIELD)
        self.table["key"][len(self.table) - len(new) :] = list(map(code_of, new))
        self.ids = index_of(self.table["key"])
        for name, kind in kinds.items():
            self.table["kind"][row := self.rows[name]] = kind
            if kind in TYPES:
                self.features[name] = row
            elif kind == ID:
                self.table["watch"][row] = len(self.watches)
                self.watches = np.append(self.watches, np.zeros(1, WATCH))
                self.seen = np.append(self.seen, np.zeros((1, *self.seen.shape[1:]), np.uint32), 0)
        self.on_growth()

    def fix_type(self, name: str, feature_type: FeatureType) -> bool:
        """Fix a feature's type, and return whether that changed it."""
        own, fixed = self.table[VOTE], (KINDS[feature_type], SETTLED_LEAD, 0, True)
        is_news, own[self.rows[name]] = own.item(self.rows[name]) != fixed, fixed
        return bool(is_news)

    def note_column(self, name: str, part: str, value: Any) -> None:
        self.table[part][self.rows[name]] = value

    def note_spellings(self, name: str, categories: Iterable[str]) -> None:
        for part, value in (("true", True), ("false", False)):
            self.note_column(name, part, code_of(as_category(value, set(categories))))

    @property
    def left_out(self) -> dict[str, LeftOut]:
        left_out = {}
        for name, row in sorted(self.rows.items()):
            kind, watch = self.table[["kind", "watch"]].item(row)
            if kind == TIME:
                left_out[name] = LeftOut(True)
            elif kind == ID:
                repeats, values = self.watches.item(watch)
                left_out[name] = LeftOut(False, repeats, values, self.seen[watch].tobytes())
        return left_out

    @property
    def undecided(self) -> dict[str, int]:
        """The kinds of those that have had only markers and placeholders."""
        kinds = self.table["kind"].tolist()
        return {n: kinds[r] for n, r in sorted(self.rows.items()) if kinds[r] in (UNSEEN, SUSPECT)}

    def leave_out(self, stored: Mapping[str, LeftOut]) -> None:
        """Those that are features already stay so."""
        stored = {name: one for name, one in stored.items() if name not in self.features}
        kinds = {name: TIME if one.is_time else ID for name, one in stored.items()}
        self.add({name: kind for name, kind in kinds.items() if kind != self.kind_of(name)})
        for name, one in stored.items():
            if not one.is_time and one.seen:
                watch = self.table["watch"][self.rows[name]]
                self.watches[watch] = one.repeats, one.values
                self.seen[watch] = np.frombuffer(one.seen, np.uint32).reshape(2, -1)
