"""What one value says about its feature's type, and what it means under that type."""

import math
from functools import lru_cache

import msgspec

from granulo.pipeline.features.categories import code_of
from granulo.pipeline.inputs.events import UNREADABLE, Category, Interval, Unreadable, Value
from granulo.pipeline.inputs.meanings import (
    MISSING_CATEGORY,
    MISSING_NUMBER,
    as_name,
    as_number,
    is_fraction,
)
from granulo.pipeline.settings import FeatureType

SETTLED_LEAD = 20

Reading = float | Interval | str | Unreadable  # text is a category


class TypeVote(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A feature's type, and by how many values it leads the other."""

    type: FeatureType
    lead: int = 1
    stray: str = ""  # the last word among numbers; an error code that repeats counts once
    is_fixed: bool = False  # by the user, so that values have no say

    @classmethod
    def fixed(cls, feature_type: FeatureType) -> "TypeVote":
        return cls(feature_type, SETTLED_LEAD, is_fixed=True)

    @property
    def is_settled(self) -> bool:
        return self.lead == SETTLED_LEAD

    def after(self, value: Value) -> "TypeVote":
        if self.is_fixed or value == self.stray:
            return self
        if (suggested := suggested_type(value, self.type)) == self.type:
            return self.confirmed()
        # A tie goes to numbers: text among them is common, and measurements among names are not.
        if self.lead <= (1 if self.type == "category" else 0):
            return TypeVote(suggested)
        is_word = self.type == "number" and isinstance(value, str)
        return TypeVote(self.type, self.lead - 1, str(value) if is_word else "")

    def confirmed(self) -> "TypeVote":
        return self if self.is_settled else TypeVote(self.type, self.lead + 1, self.stray)


def is_missing(value: Value, feature_type: FeatureType | None) -> bool:
    if isinstance(value, Category):
        return value.category.strip().lower() in MISSING_CATEGORY
    markers = MISSING_CATEGORY if feature_type == "category" else MISSING_NUMBER
    return value is None or (isinstance(value, str) and value.strip().lower() in markers)


def suggested_type(value: Value, present: FeatureType = "category") -> FeatureType:
    """Booleans and quoted whole numbers suit either type."""
    if isinstance(value, str):
        if as_number(value) is None:
            return "category"
        return "number" if is_fraction(value) else present
    if isinstance(value, bool):
        return present
    return "category" if isinstance(value, Category) else "number"


@lru_cache(maxsize=2**14, typed=True)
def plain_category(value: Value, is_fixed: bool) -> tuple[str, int] | None:
    """Its name and its code, if it is a category that casts no doubt on its feature's type."""
    if is_missing(value, "category") or not (is_fixed or suggested_type(value) == "category"):
        return None
    name = read_category(value)
    return (name, code_of(name)) if isinstance(name, str) else None


def read_number(value: Value) -> Reading:
    number = as_number(value) if isinstance(value, str) else value
    if isinstance(number, (int, float)):
        return float(number) if math.isfinite(number) else UNREADABLE
    return number if isinstance(number, Interval) else UNREADABLE


def read_category(value: Value, is_declared: bool = False) -> Reading:
    """An unquoted fraction is a name only where the user has said so."""
    if isinstance(value, Category):
        return as_name(value.category)
    if isinstance(value, (str, int)) or (
        isinstance(value, float) and (is_declared or value % 1 == 0)
    ):
        return as_name(value)
    return UNREADABLE
