"""Format 2 had a 0-or-1 column for each category. Format 3 has one column, which holds a slot.

A category's slot is its place among its feature's old columns. The additive model and the trees had
that for its bin already, and the papers' models keep the old columns as their own.
"""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Ints = NDArray[np.int64]

STATISTICS = "rate", "recent_rate", "labels"
WATCHED_SLOTS = 32
SIGNAL = np.dtype(  # the two fields of an input detector's record that change
    {"names": ["seen", "values"], "formats": ["<i8", "<i8"], "offsets": [16, 24], "itemsize": 73}
)
BY_COLUMN = (
    *(f"scale.{name}" for name in ("span", "grain", "previous", "changes", "sample")),
    *(f"shapes.{name}" for name in ("values", "near", "above")),
)
BY_FEATURE = (
    *(f"quality.{name}" for name in ("features", "tests", "sketch")),
    *(f"outliers/sample.{name}" for name in ("points", "median", "weight", "most_gap")),
    "reliance",
)
STANDARDIZER = "mean", "variance", "origin", "zoom", "values", "far_streak"


class Folding:
    """It holds the new columns, and which of the old ones each is made of."""

    def __init__(self, old: list[list[Any]]) -> None:
        groups: dict[tuple[Any, ...], list[int]] = {}
        self.width, padded = len(old), [[*column, None, None, None, None][:5] for column in old]
        for index, (feature, category, _, _, derived) in enumerate(padded):
            kind = "number" if category is None and derived not in STATISTICS else "category"
            groups.setdefault((feature, kind, derived), []).append(index)
        self.members = list(groups.values())
        self.first = np.array([members[0] for members in self.members], "i8")
        self.is_category = np.array([padded[index][1] is not None for index in self.first], "?")
        self.is_sent = np.array([derived is None for *_, derived in groups], "?")
        self.categories = {int(new): self.members[new] for new in np.flatnonzero(self.is_category)}
        self.columns = [
            [*key, [padded[index][1] for index in self.categories.get(new, [])]]
            for new, key in enumerate(groups)
        ]
        self.used_at = np.array([padded[i][3] for i in chain(*self.categories.values())], "i8")

    def numbers(self, array: NDArray[Any], axis: int = 0, blank: float = 0) -> NDArray[Any]:
        """Keep the numbers' values, and give the categories a blank one."""
        if array.shape[axis] != self.width:  # loading will refuse it by name
            return array
        folded = array.take(self.first, axis)
        np.moveaxis(folded, axis, 0)[self.is_category] = blank
        return folded


def fold_categories(columns: list[list[Any]], kinds: list[str], arrays: Arrays) -> list[list[Any]]:
    """Change the arrays in place, and return the new columns."""
    folding = Folding(columns)
    shared = {name: array for name, array in arrays.items() if name.startswith("preprocessor/")}
    sources, slots = np.zeros((2, folding.width), "i8")
    for new, members in enumerate(folding.members):
        sources[members] = new
        slots[members] = np.arange(len(members)) if folding.is_category[new] else -1
    for position, kind in enumerate(kinds):
        model = f"model{position}/"
        if kind == "ensemble":
            _fold_granules(folding, arrays, model)
        else:
            own = shared | {"one_hot.sources": sources, "one_hot.slots": slots}
            arrays |= {model + name: array for name, array in own.items()}
    for name in (f"preprocessor/{name}" for name in BY_COLUMN):
        arrays[name] = folding.numbers(arrays[name], blank=np.nan if "previous" in name else 0)
    for part, blank in ("mean", np.nan), ("variance", 0):
        name = f"preprocessor/profiles.{part}"
        arrays[name] = folding.numbers(arrays[name], 1, blank)
    _fold_alarms(folding, arrays)
    arrays["categories/used_at"] = folding.used_at
    return folding.columns


def _fold_granules(folding: Folding, arrays: Arrays, model: str) -> None:
    """A granule's usual slot is that of its highest share, unless those with none have more."""
    centroid = arrays[f"{model}granules.centroid"]
    planes = [f"{model}granules.{name}" for name in ("low", "centroid", "high")]
    for name in planes + [f"{model}standardizer.{name}" for name in STANDARDIZER]:
        arrays[name] = folding.numbers(arrays[name], blank=name.endswith("zoom"))
    for name in (f"{model}classes.{name}" for name in ("slow", "bend", "fast", "centre")):
        arrays[name] = folding.numbers(arrays[name], 1)
    relevance = arrays[f"{model}relevance"]
    arrays[f"{model}relevance"] = folding.numbers(relevance)
    for new, members in folding.categories.items():
        shares = np.nan_to_num(centroid[members])
        usual = np.where(shares.max(0) >= 1 - shares.sum(0), shares.argmax(0), -1)
        for name in planes:
            arrays[name][new] = np.where(np.isnan(centroid[members[0]]), np.nan, usual)
        if len(relevance) == folding.width:
            arrays[f"{model}relevance"][new] = np.median(relevance[members])


def _fold_alarms(folding: Folding, arrays: Arrays) -> None:
    """A category column has a signal for its whole feature, and then one for each slot."""
    features = np.where(folding.is_sent, np.cumsum(folding.is_sent) - 1, -1)
    for name in (f"alarms/{name}" for name in BY_FEATURE):
        arrays[name] = _taken(arrays[name], features)
    arrays["alarms/outliers/sample.points"][~folding.is_sent] = np.nan

    old, heads = list[int](), dict[int, int]()  # by signal; and by feature's signal, an old column
    for members, is_category in zip(folding.members, folding.is_category, strict=True):
        if is_category:
            heads[len(old)] = members[0]
            members = [-1, *members, *[-1] * WATCHED_SLOTS][: 1 + WATCHED_SLOTS]
        old += members
    signals, firsts, wholes = (np.array(list(part), "i8") for part in (old, heads.values(), heads))
    values = arrays["alarms/inputs.columns"].view(SIGNAL)["values"][firsts]
    for name in (f"alarms/inputs.{name}" for name in ("columns", "sums", "levels", "ranges")):
        arrays[name] = _taken(arrays[name], signals)
    detectors = arrays["alarms/inputs.columns"].view(SIGNAL)
    for whole, count in zip(wholes, values, strict=True):
        own = slice(whole + 1, whole + 1 + WATCHED_SLOTS)
        detectors["values"][whole], detectors["values"][own] = count, 0
        detectors["seen"][own] = signals[own] >= 0

    counts = arrays["alarms/classes.values"][:, firsts]
    totals = {"usual": counts > 0, "recent": counts > 0, "variance": 0, "values": counts}
    for part, total in totals.items():
        name = f"alarms/classes.{part}"
        arrays[name] = _taken(arrays[name].T, signals).T
        arrays[name][:, wholes] = total


def _taken(array: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """Returns these rows, with one of zeros for each -1."""
    return np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])[rows]
