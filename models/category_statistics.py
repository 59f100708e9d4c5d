"""What the labels so far say of each value of a feature that has many, in a table of bounded size.

A value's `rate` is how far its labels' mean lies from the stream's, with classes numbered from 0.
With two classes that is the difference in one class's rate. With more, it still keeps apart the
values that go with different classes. Only sums of labels are stored, so a correction can undo one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import exp, log
from granulo.models.arrays import NONE, Records, Singles
from granulo.models.runtime.kernel import as_record, inlined
from granulo.models.state import Arrays, StoredState, flatten

# A value's slot is in one bucket, which the low bits of its key choose. A key of 0 is a free slot.
SLOT = np.dtype([("key", "<u4"), ("labels", "<f4"), ("sum", "<f4"), ("recent", "<f4")])
BUCKET_SLOTS = 8
LEAST_SLOTS = 512
MOST_LOAD = 0.4  # before the table grows, so that few buckets fill up

PRIOR_LABELS = 10.0  # the worth of the belief that a value is like any other
KEPT, RECENT_KEPT = 0.999, 0.8  # with each of the value's labels
MEAN_MEMORY = 50_000  # labels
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
        slot, mean = bucket[found], table.totals.mean_label
        statistics[0] = (slot.sum - slot.labels * mean) / (slot.labels + PRIOR_LABELS)
        statistics[1] = slot.recent - mean * _recent_weight(slot.labels)
        statistics[2] = min(np.rint(slot.labels), FAMILIAR_LABELS)


@inlined
def follow_mean(totals: Totals, label: int, replaced: int) -> None:
    totals.labels += replaced == NONE
    change = label - (totals.mean_label if replaced == NONE else replaced)
    totals.mean_label += change / min(max(totals.labels, 1), MEAN_MEMORY)


@inlined
def learn(table: CategoryTable, key: np.uint32, label: int) -> None:
    bucket = table.slots[key & (len(table.slots) - 1)]
    found = _find(bucket, key)
    if found == NONE:
        found = _make_room(bucket, table.totals.mean_label)
        table.totals.held += bucket[found].key == 0
        bucket[found].key = key
        bucket[found].labels = bucket[found].sum = bucket[found].recent = 0
    slot = bucket[found]
    slot.labels, slot.sum = KEPT * slot.labels + 1, KEPT * slot.sum + label
    slot.recent += (1 - RECENT_KEPT) * (label - slot.recent)


@inlined
def correct(table: CategoryTable, key: np.uint32, label: int, replaced: int) -> None:
    bucket = table.slots[key & (len(table.slots) - 1)]
    found = _find(bucket, key)
    if found != NONE:
        slot = bucket[found]
        slot.sum += label - replaced
        # The wrong label's part in this may have faded, so it stops at the value's usual level.
        usual = slot.sum / slot.labels * _recent_weight(slot.labels)
        end = usual if (usual - slot.recent) * (label - replaced) > 0 else label
        moved = slot.recent + (1 - RECENT_KEPT) * (label - replaced)
        slot.recent = min(max(moved, min(slot.recent, end)), max(slot.recent, end))


@inlined
def _recent_weight(labels: float) -> float:
    """Of all a value's labels together, in its recent rate."""
    return 1 - exp(labels * log(RECENT_KEPT))


@inlined
def _find(bucket: Records, key: np.uint32) -> int:
    for found in range(BUCKET_SLOTS):
        if bucket[found].key == key:
            return found
    return NONE


@inlined
def _make_room(bucket: Records, mean: float) -> int:
    """A free slot, or else that of the value which says least."""
    least, chosen = np.inf, _find(bucket, np.uint32(0))
    if chosen != NONE:
        return chosen
    for found in range(BUCKET_SLOTS):
        slot = bucket[found]
        worth = slot.labels + EXCESS_WORTH * abs(slot.sum - slot.labels * mean)
        least, chosen = (worth, found) if worth < least else (least, chosen)
        slot.labels, slot.sum = AGEING * slot.labels, AGEING * slot.sum
    return chosen
