"""The granules of all three tiers, and how they come and go.

They share one table, each tier's side by side, so that one loop measures the distance to all.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Ints, Singles
from granulo.models.ensemble.granular.ranking import NO_KEY, key_of, slot_of
from granulo.models.runtime.kernel import inlined
from granulo.models.store import GranuleCounts, no_planes, no_rows

RECENT, COARSE, FINE = range(3)
TIERS = 3
MOST_RECENT = 32


class Granules(NamedTuple):
    """Per column, a centroid within a box; NaN until the granule has had a value there.

    A category's centroid is the granule's usual slot, and the box's high end is its latest.
    """

    low: Singles  # granule by column, as no search reads the box
    centroid: Singles  # column by granule
    high: Singles  # as `low`
    support: Singles  # grows with each event taken, up to a limit, and shrinks with each mistake
    id: Ints
    label: Ints
    events: Ints  # taken in all
    active_at: Ints  # the step at which it last took one

    @classmethod
    def empty(cls) -> "Granules":
        return cls(*no_planes(3, np.float32), *no_rows(1, np.float32), *no_rows(4, np.int64))


BOX_PLANES = Granules._fields.index("low"), Granules._fields.index("high")


class Tiers(NamedTuple):
    granules: Granules
    counts: GranuleCounts
    bounds: Ints  # tier m has the slots from bounds[m] up to bounds[m + 1]
    budgets: Ints


def share_out(budget: int) -> Ints:
    recent, coarse = min(budget // 5, MOST_RECENT), budget // 4
    return np.array([recent, coarse, budget - recent - coarse], np.int64)


@inlined
def claim(tiers: Tiers, tier: int, step: int) -> int:
    """A slot with a new id, for the caller to fill. Granules of later tiers may move."""
    granules, counts, bounds = tiers.granules, tiers.counts, tiers.bounds
    start, end = bounds[tier], bounds[tier + 1]
    if end - start < tiers.budgets[tier]:
        for later in range(TIERS - 1, tier, -1):
            _copy(granules, bounds[later], bounds[later + 1])
            bounds[later + 1] += 1
        bounds[tier + 1] += 1
        counts.held += 1
        slot = end
    else:
        slot = _weakest(granules, start, end, step, tier != RECENT)
        counts.evicted += 1
    granules.id[slot] = counts.made
    counts.made += 1
    return int(slot)


@inlined
def drop_idle(tiers: Tiers, since: int) -> None:
    """Drop the coarse and fine granules that have taken no event since that step."""
    granules, bounds = tiers.granules, tiers.bounds
    kept = start = bounds[COARSE]
    for tier in range(COARSE, TIERS):
        for slot in range(start, bounds[tier + 1]):
            if granules.active_at[slot] >= since:
                _copy(granules, slot, kept)
                kept += 1
        start, bounds[tier + 1] = bounds[tier + 1], kept
    tiers.counts.held = kept


@inlined
def _weakest(granules: Granules, start: int, end: int, step: int, by_support: bool) -> int:
    """The granule with the least support for its idle time, or else just the longest idle."""
    active_at, support = granules.active_at[start:end], granules.support[start:end]
    least = NO_KEY
    for i in range(len(support)):
        worth = support[i] if by_support else np.float32(1)
        least = min(least, key_of(worth / np.float32(step - active_at[i] + 1), i))
    return start + slot_of(least)


@inlined
def _copy(granules: Granules, source: int, target: int) -> None:
    for column in range(len(granules.centroid)):
        granules.low[target, column] = granules.low[source, column]
        granules.centroid[column, target] = granules.centroid[column, source]
        granules.high[target, column] = granules.high[source, column]
    granules.support[target] = granules.support[source]
    for row in (granules.id, granules.label, granules.events, granules.active_at):
        row[target] = row[source]
