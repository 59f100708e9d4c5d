"""What the labels so far say of each value of a feature that has many, in a table of bounded size.

A value's `rate` is how far its labels' mean lies from the stream's, with classes numbered from 0.
With two classes that is the difference in one class's rate. With more, it still keeps apart the
values that go with different classes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Records, Singles
from granulo.models.kernel import as_record, inlined
from granulo.models.state import Arrays, StoredState, flatten

# A value's slot is in one bucket, which the low bits of its key choose. A key of 0 is a free slot.
SLOT = np.dtype([("key", "<u4"), ("labels", "<f4"), ("excess", "<f4"), ("recent", "<f4")])
BUCKET_SLOTS = 8
LEAST_SLOTS = 512
MOST_LOAD = 0.4  # before the table grows, so that few buckets fill up

PRIOR_LABELS = 10.0  # the worth of the belief that a value is like any other
KEPT, RECENT_KEPT = 0.999, 0.8  # with each of the value's labels
MEAN_MEMORY = 2000  # labels
FAMILIAR_LABELS = 20.0  # the most that are told apart, so that the count doesn't tell the time
EXCESS_WORTH = 4.0  # in labels, when a full bucket chooses whom to drop
AGEING = 0.95  # of the others in that bucket, so that values which are gone give way in the end


@dataclass
class Totals:
    held: int = 0
    labels: int = 0
    mean_label: float = 0.0


class CategoryTable(NamedTuple):
    slots: Records  # by bucket
    totals: Totals

    @classmethod
    def empty(cls) -> "CategoryTable":
        return cls(np.zeros((0, BUCKET_SLOTS), SLOT), as_record(Totals()))

    def doubled(self) -> "CategoryTable":
        if not self.slots.size:
            return self._replace(slots=np.zeros((LEAST_SLOTS // BUCKET_SLOTS, BUCKET_SLOTS), SLOT))
        moves = self.slots["key"] & len(self.slots) > 0
        slots = np.concatenate([self.slots, self.slots])
        slots[np.concatenate([moves, ~moves])] = 0
        return self._replace(slots=slots)

    def state(self) -> Arrays:
        return {"slots": self.slots.view(np.uint32)} | flatten("totals", self.totals)

    def restored(self, stored: StoredState) -> "CategoryTable":
        buckets = stored.length("slots")
        fits = buckets & (buckets - 1) == 0 and not 0 < buckets * BUCKET_SLOTS < LEAST_SLOTS
        stored.require(fits, "slots", "has the wrong length")
        like = np.empty((buckets, BUCKET_SLOTS), SLOT).view(np.uint32)
        slots = stored.array("slots", like, within=None).view(SLOT)
        return CategoryTable(slots, stored.load("totals", self.totals))


@inlined
def key_of(code: float, feature: int) -> np.uint32:
    mixed = (np.uint64(code) + np.uint64(feature)) * np.uint64(0x9E3779B97F4A7C15)
    return np.uint32(max(mixed >> np.uint64(32), np.uint64(1)))


@inlined
def describe(table: CategoryTable, key: np.uint32, statistics: Singles) -> None:
    """Fill in the rate, the recent rate and the count of labels."""
    bucket = table.slots[key & (len(table.slots) - 1)]
    statistics[:3] = 0
    found = _find(bucket, key)
    if found != NONE:
        slot = bucket[found]
        statistics[0], statistics[1] = slot.excess / (slot.labels + PRIOR_LABELS), slot.recent
        statistics[2] = min(np.rint(slot.labels), FAMILIAR_LABELS)


@inlined
def follow_mean(totals: Totals, label: int) -> float:
    """Returns how far it lies from the mean."""
    totals.labels += 1
    totals.mean_label += (label - totals.mean_label) / min(totals.labels, MEAN_MEMORY)
    return label - totals.mean_label


@inlined
def correct_mean(totals: Totals, change: float) -> None:
    totals.mean_label += change / min(max(totals.labels, 1), MEAN_MEMORY)


@inlined
def learn(table: CategoryTable, key: np.uint32, excess: float) -> None:
    bucket = table.slots[key & (len(table.slots) - 1)]
    found = _find(bucket, key)
    if found == NONE:
        found = _make_room(bucket)
        table.totals.held += bucket[found].key == 0
        bucket[found].key = key
        bucket[found].labels = bucket[found].excess = bucket[found].recent = 0
    slot = bucket[found]
    slot.labels, slot.excess = KEPT * slot.labels + 1, KEPT * slot.excess + excess
    slot.recent += (1 - RECENT_KEPT) * (excess - slot.recent)


@inlined
def correct(table: CategoryTable, key: np.uint32, change: float) -> None:
    """One of the value's labels has changed by this much."""
    bucket = table.slots[key & (len(table.slots) - 1)]
    found = _find(bucket, key)
    if found != NONE:
        bucket[found].excess += change
        bucket[found].recent += (1 - RECENT_KEPT) * change


@inlined
def _find(bucket: Records, key: np.uint32) -> int:
    for found in range(BUCKET_SLOTS):
        if bucket[found].key == key:
            return found
    return NONE


@inlined
def _make_room(bucket: Records) -> int:
    """A free slot, or else that of the value which says least."""
    least, chosen = np.inf, _find(bucket, np.uint32(0))
    if chosen != NONE:
        return chosen
    for found in range(BUCKET_SLOTS):
        slot = bucket[found]
        worth = slot.labels + EXCESS_WORTH * abs(slot.excess)
        least, chosen = (worth, found) if worth < least else (least, chosen)
        slot.labels, slot.excess = AGEING * slot.labels, AGEING * slot.excess
    return chosen
