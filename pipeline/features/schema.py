"""A stream's features, and the models' columns that they take."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Columns
from granulo.pipeline.settings import FeatureType


class Column(NamedTuple):
    feature: str
    category: str | None


@dataclass
class Feature:
    type: FeatureType | None = None  # until its first real value
    columns: dict[str, int] = field(default_factory=dict)  # by category; a number's is under ""
    used_at: dict[str, int] = field(default_factory=dict)  # event number, by category


def for_models(opened: dict[int, Column]) -> Columns:
    indicator = [column.category is not None for column in opened.values()]
    return Columns(np.array(list(opened), np.int64), np.array(indicator, np.bool_))
