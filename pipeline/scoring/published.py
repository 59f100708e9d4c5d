"""What is published of each new event, as a row of numbers for the writer of predictions."""

import numpy as np

from granulo.models.arrays import Decisions, Floats, Ints, Records
from granulo.models.forecasts import MOST_REASONS
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.models.runtime.kernel import brief_entry, kernel
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.scoring.gathering import Sheet

DECIMALS = 4
PROBABILITY_DECIMALS = 6  # a rare class's are small

# A row has these, then each reason's column, value and effect, and then each rank's class and
# probability. Every field takes eight bytes.
POSITION, LABEL, GRANULE, CONFIDENCE, IS_OUTLIER, OUTLIER_SCORE, REASONS = range(7)
RANKS = REASONS + 3 * MOST_REASONS


def blank_published(rows: int, ranks: int) -> Floats:
    return np.zeros((rows, RANKS + 2 * ranks))


def ranks_in(rows: Floats) -> tuple[Ints, Floats]:
    """Returns the likeliest classes, filled up with NONE, and their probabilities."""
    return rows.view(np.int64)[..., RANKS::2], rows[..., RANKS + 1 :: 2]


@brief_entry
def publish(
    sheet: Pinned[Sheet],
    decisions: Decisions,
    ranks: Records,
    reasons: Records,
    outlier_score: Floats,
    rows: Floats,
) -> tuple[int, int]:
    """Fill in the first rows, one for each new event. Returns their count, and the outliers'."""
    filled, outliers, is_repeat = 0, 0, sheet.value.is_repeat
    for row in range(len(is_repeat)):
        if is_repeat[row]:
            continue
        own, is_outlier = rows[filled], outlier_score[row] > FLAG_SCORE
        whole = own.view(np.int64)
        whole[POSITION] = sheet.value.positions[row]
        whole[LABEL], whole[GRANULE] = decisions.label[row], decisions.granule[row]
        own[CONFIDENCE] = _rounded(decisions.probability[row], PROBABILITY_DECIMALS)
        whole[IS_OUTLIER], own[OUTLIER_SCORE] = is_outlier, _rounded(outlier_score[row], DECIMALS)
        for position, reason in enumerate(reasons[row]):
            at = REASONS + 3 * position
            whole[at], own[at + 1] = reason.feature, reason.value
            own[at + 2] = _rounded(reason.effect, DECIMALS)
        for position, rank in enumerate(ranks[row]):
            whole[RANKS + 2 * position] = rank.label
            own[RANKS + 2 * position + 1] = _rounded(rank.probability, PROBABILITY_DECIMALS)
        filled, outliers = filled + 1, outliers + (is_outlier and not sheet.value.is_preview[row])
    return filled, outliers


@kernel
def _rounded(value: float, decimals: int) -> float:
    return float(np.rint(value * 10.0**decimals) / 10.0**decimals)
