"""What is published of each new event, as a row of numbers that Python can unpack at once."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from granulo.models.arrays import Decisions, Flags, Floats
from granulo.models.forecasts import MOST_REASONS, Forecasts
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.models.runtime.kernel import brief_entry, kernel

DECIMALS = 4
PROBABILITY_DECIMALS = 6  # a rare class's are small

# A row has these, then each reason's column, value and effect, and then each rank's class and
# probability. Every field takes eight bytes.
LABEL, GRANULE, CONFIDENCE, IS_OUTLIER, OUTLIER_SCORE, REASONS = range(6)
RANKS = REASONS + 3 * MOST_REASONS


def blank_published(rows: int, ranks: int) -> Floats:
    return np.zeros((rows, RANKS + 2 * ranks))


def unpack_published(rows: Floats) -> Iterator[tuple[Any, ...]]:
    return _layout(rows.shape[1]).iter_unpack(rows.data)


@cache
def _layout(fields: int) -> struct.Struct:
    return struct.Struct("<qqd?7xd" + "qdd" * MOST_REASONS + "qd" * ((fields - RANKS) // 2))


@brief_entry
def publish(
    decisions: Decisions,
    forecasts: Forecasts,
    outlier_score: Floats,
    is_repeat: Flags,
    rows: Floats,
) -> int:
    """Fill in the first rows, one for each new event. Returns how many are outliers."""
    filled = outliers = 0
    for row in range(len(is_repeat)):
        if is_repeat[row]:
            continue
        own, is_outlier = rows[filled], outlier_score[row] > FLAG_SCORE
        whole = own.view(np.int64)
        whole[LABEL], whole[GRANULE] = decisions.label[row], decisions.granule[row]
        own[CONFIDENCE] = _rounded(decisions.probability[row], PROBABILITY_DECIMALS)
        whole[IS_OUTLIER], own[OUTLIER_SCORE] = is_outlier, _rounded(outlier_score[row], DECIMALS)
        for position, reason in enumerate(forecasts.reasons[row]):
            at = REASONS + 3 * position
            whole[at], own[at + 1] = reason.feature, reason.value
            own[at + 2] = _rounded(reason.effect, DECIMALS)
        for position, rank in enumerate(forecasts.ranks[row]):
            whole[RANKS + 2 * position] = rank.label
            own[RANKS + 2 * position + 1] = _rounded(rank.probability, PROBABILITY_DECIMALS)
        filled, outliers = filled + 1, outliers + is_outlier
    return outliers


@kernel
def _rounded(value: float, decimals: int) -> float:
    return float(np.rint(value * 10.0**decimals) / 10.0**decimals)
