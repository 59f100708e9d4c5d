"""What the labels so far say of each value of a feature that has many, in a table of bounded size.

A value's `rate` is how far the share of its labels that are not the first class lies from the
stream's. That says all there is of two classes. With more, a value also keeps its few commonest
classes, as in the Space-Saving sketch, and its usual class is the one of those that most exceeds
its share of the stream. Only sums of labels are stored, so a correction can undo one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import exp, log
from granulo.models.arrays import NONE, Floats, Ints, Records, Singles
from granulo.models.runtime.kernel import as_record, inlined
from granulo.models.state import Arrays, StoredState, flatten, padded

# A value's slot is in one bucket, which the low bits of its key choose. A key of 0 is a free slot.
SLOT = np.dtype([("key", "<u4"), ("labels", "<f4"), ("sum", "<f4"), ("recent", "<f4")])
LEADER = np.dtype([("label", "<i2"), ("weight", "<f4")])
BUCKET_SLOTS, LEADERS = 8, 3
LEAST_SLOTS = 512
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
MOST_LOAD = 0.4  # before the table grows, so that few buckets fill up

PRIOR_LABELS, PRIOR_LEAD = 10.0, 1.0  # the worth of the belief that a value is like any other
KEPT, RECENT_KEPT, LEAD_KEPT = 0.999, 0.8, 0.95  # with each of the value's labels
MEAN_MEMORY = 50_000  # labels
FAMILIAR_LABELS = 20.0  # the most that are told apart, so that the count doesn't tell the time
EXCESS_WORTH = 4.0  # in labels, when a full bucket chooses whom to drop
AGEING = 0.95  # of the others in that bucket, so that values which are gone give way in the end
LEAST_WEIGHT = 1e-3  # below which a leader is dropped


@dataclass
class Totals:
    held: int = 0
    labels: int = 0
    mean_label: float = 0.0  # the share of those that are not the first class
    classes: int = 0  # every label so far is below this
    counted: float = 0.0  # the sum of the classes' counts
    # The most that a label adds to a sum. A stream that format 2 stored with many classes goes on
    # summing their numbers, since its models have learned from those.
    highest: int = 1


class CategoryTable(NamedTuple):
    slots: Records  # by bucket
    leaders: Records  # by bucket and slot; a slot has none until there are many classes
    counts: Floats  # of recent labels, by class
    totals: Totals

    @classmethod
    def empty(cls) -> "CategoryTable":
        slots, leaders = np.zeros((0, BUCKET_SLOTS), SLOT), np.zeros((0, BUCKET_SLOTS, 0), LEADER)
        return cls(slots, leaders, np.zeros(0), as_record(Totals()))

    @property
    def slot_bytes(self) -> int:
        return int(SLOT.itemsize + LEADER.itemsize * self.leaders.shape[2])

    def with_leaders(self) -> "CategoryTable":
        return self._replace(leaders=padded(self.leaders, LEADERS, axis=2))

    def with_classes(self, classes: int) -> "CategoryTable":
        return self._replace(counts=padded(self.counts, classes))

    def doubled(self) -> "CategoryTable":
        if not self.slots.size:
            slots, leaders = (padded(array, LEAST_SLOTS // BUCKET_SLOTS) for array in self[:2])
        else:
            moves = self.slots["key"] & len(self.slots) > 0
            slots, leaders = (np.concatenate([array, array]) for array in self[:2])
            slots[np.concatenate([moves, ~moves])] = leaders[np.concatenate([moves, ~moves])] = 0
        return self._replace(slots=slots, leaders=leaders)

    def erase(self, keys: Ints) -> None:
        goes = np.isin(self.slots["key"], keys)
        self.slots[goes] = self.leaders[goes] = 0
        self.totals.held -= int(goes.sum())

    def state(self) -> Arrays:
        """There may be room for more classes than have had a label."""
        arrays: Arrays = {"slots": self.slots.view(np.uint32)}
        arrays["counts"] = self.counts[: self.totals.classes]
        leaders = {f"leaders.{name}": self.leaders[name] for name in ("label", "weight")}
        return arrays | leaders | flatten("totals", self.totals)

    def restored(self, stored: StoredState) -> "CategoryTable":
        buckets = stored.length("slots")
        fits = buckets & (buckets - 1) == 0 and not 0 < buckets * BUCKET_SLOTS < LEAST_SLOTS
        stored.require(fits, "slots", "has the wrong length")
        like = np.empty((buckets, BUCKET_SLOTS), SLOT).view(np.uint32)
        slots = stored.array("slots", like, within=None).view(SLOT)
        leaders = np.empty((buckets, *self.leaders.shape[1:]), LEADER)
        for name in ("label", "weight"):
            leaders[name] = stored.array(f"leaders.{name}", leaders[name], range(stored.classes))
        totals = stored.load("totals", self.totals, classes=range(stored.classes + 1))
        counts = stored.array("counts", np.empty(totals.classes))
        return CategoryTable(slots, leaders, padded(counts, stored.classes), totals)


def keys_of(codes: Floats, feature: int) -> Ints:
    """As `key_of` makes each."""
    keys = (codes.astype(np.uint64) + np.uint64(feature)) * MULTIPLIER >> np.uint64(32)
    return np.asarray(np.maximum(keys, 1), np.int64)


@inlined
def key_of(code: float, feature: int) -> np.uint32:
    mixed = (np.uint64(code) + np.uint64(feature)) * MULTIPLIER
    return np.uint32(max(mixed >> np.uint64(32), np.uint64(1)))


@inlined
def describe(table: CategoryTable, key: np.uint32, values: Singles, at: int, class_at: int) -> None:
    """Fill in the two rates and the count of labels, and any usual class with its own rate."""
    bucket = key & (len(table.slots) - 1)
    found = _find(table.slots[bucket], key)
    values[at] = values[at + 1] = values[at + 2] = 0
    if found != NONE:
        slot, mean = table.slots[bucket, found], table.totals.mean_label
        values[at] = (slot.sum - slot.labels * mean) / (slot.labels + PRIOR_LABELS)
        values[at + 1] = slot.recent - mean * _recent_weight(slot.labels)
        values[at + 2] = min(np.rint(slot.labels), FAMILIAR_LABELS)
        if class_at != NONE:
            _find_usual_class(table, table.leaders[bucket, found], values[class_at:])


@inlined
def count_label(table: CategoryTable, label: int, replaced: int) -> None:
    """Follow the whole stream's labels."""
    totals, counts = table.totals, table.counts
    totals.labels += replaced == NONE
    before = totals.mean_label if replaced == NONE else min(replaced, totals.highest)
    change = min(label, totals.highest) - before
    totals.mean_label += change / min(max(totals.labels, 1), MEAN_MEMORY)
    taken = 0.0 if replaced == NONE else min(counts[replaced], 1.0)
    counts[replaced] -= taken
    counts[label] += 1
    totals.counted, totals.classes = totals.counted + 1 - taken, max(totals.classes, label + 1)
    if totals.counted > MEAN_MEMORY:
        totals.counted /= 2
        for other in range(len(counts)):
            counts[other] /= 2


@inlined
def learn(table: CategoryTable, key: np.uint32, label: int) -> None:
    bucket = key & (len(table.slots) - 1)
    found = _find(table.slots[bucket], key)
    is_new = found == NONE
    if is_new:
        found = _make_room(table.slots[bucket], table.totals.mean_label)
    slot, leaders = table.slots[bucket, found], table.leaders[bucket, found]
    if is_new:
        table.totals.held += slot.key == 0
        slot.key = key
        slot.labels = slot.sum = slot.recent = 0
    added = min(label, table.totals.highest)
    slot.labels, slot.sum = KEPT * slot.labels + 1, KEPT * slot.sum + added
    slot.recent += (1 - RECENT_KEPT) * (added - slot.recent)
    for leader in leaders:
        leader.weight *= 0.0 if is_new or leader.weight < LEAST_WEIGHT else LEAD_KEPT
    _add_lead(leaders, label, 1.0)


@inlined
def correct(table: CategoryTable, key: np.uint32, label: int, replaced: int) -> None:
    bucket = key & (len(table.slots) - 1)
    found = _find(table.slots[bucket], key)
    if found == NONE:
        return
    slot, leaders = table.slots[bucket, found], table.leaders[bucket, found]
    added = min(label, table.totals.highest)
    change = added - min(replaced, table.totals.highest)
    slot.sum += change
    # The wrong label's part in this may have faded, so it stops at the value's usual level.
    usual = slot.sum / slot.labels * _recent_weight(slot.labels)
    end = usual if (usual - slot.recent) * change > 0 else added
    moved = slot.recent + (1 - RECENT_KEPT) * change
    slot.recent = min(max(moved, min(slot.recent, end)), max(slot.recent, end))
    for leader in leaders:
        if leader.label == replaced and leader.weight > 0:
            taken = min(leader.weight, 1.0)
            leader.weight -= taken
            _add_lead(leaders, label, taken)
            break


@inlined
def _find_usual_class(table: CategoryTable, leaders: Records, values: Singles) -> None:
    """Fill it in, if there is one, with how far its share of the labels exceeds the stream's."""
    total, most = 0.0, 0.0
    for leader in leaders:
        total += leader.weight
    for leader in leaders:
        excess = leader.weight - total * table.counts[leader.label] / (table.totals.counted + 1)
        if excess > most:
            most, values[0], values[1] = excess, leader.label, excess / (total + PRIOR_LEAD)


@inlined
def _add_lead(leaders: Records, label: int, weight: float) -> None:
    """A class that is not among them takes the place of the lightest."""
    lightest = 0
    for rank, leader in enumerate(leaders):
        if leader.label == label:
            leader.weight += weight
            return
        lightest = rank if leader.weight < leaders[lightest].weight else lightest
    if len(leaders):
        leaders[lightest].label, leaders[lightest].weight = label, weight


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
