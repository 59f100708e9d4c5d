"""Each token's weights for the few classes that it says most about, in a table of bounded size.

So a token costs the same with a thousand classes as with thirty. A full bucket drops its rarest.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Records
from granulo.models.runtime.kernel import inlined
from granulo.models.state import Arrays, StoredState, padded

BUCKET = 8  # slots
MOST_WIDTH = 24  # classes, for one token
FIRST_SLOTS, SLOTS_PER_EVENT, MOST_SLOTS = 2**10, 64, 2**18
STEPS, MOST_WEIGHT = 512, 2**15 - 1  # in 1, and in steps
# A free slot's key is 0. `column` is the low byte of its text's.
HEAD = np.dtype([("key", "<u4"), ("updates", "<u2"), ("used", "u1"), ("column", "u1")])
ENTRY = np.dtype([("label", "<i2"), ("weight", "<i2")])


class Weights(NamedTuple):
    heads: Records  # by slot
    entries: Records  # by slot, of which the first are `used`

    @classmethod
    def empty(cls, slots: int = FIRST_SLOTS, classes: int = 1) -> "Weights":
        return cls(np.zeros(slots, HEAD), np.zeros((slots, _width(classes)), ENTRY))

    @classmethod
    def restored(cls, stored: StoredState, classes: int) -> "Weights":
        slots = stored.length("words.heads", most=MOST_SLOTS)
        stored.require(slots >= BUCKET and slots.bit_count() == 1, "words", "has an odd size")
        own = stored.load("words", cls.empty(slots, classes))
        labels = own.entries["label"]
        is_sound = own.heads["used"].max() <= labels.shape[1] and labels.min() >= 0
        stored.require(is_sound and labels.max() < max(classes, 1), "words", "is out of range")
        return own

    def state(self, classes: int) -> Arrays:
        """There may be room for more classes, depending on how events were batched."""
        entries = self.with_classes(classes).entries[:, : _width(classes)]
        return {"words.heads": self.heads, "words.entries": entries}

    def with_classes(self, classes: int) -> "Weights":
        return Weights(self.heads, padded(self.entries, _width(classes), axis=1))

    def doubled(self) -> "Weights":
        """Each token goes to its bucket in a larger table, and keeps its place within it."""
        slots = 2 * len(self.heads)
        larger, held = Weights.empty(slots, self.entries.shape[1]), self.heads["key"].nonzero()[0]
        places = (self.heads["key"][held].astype(np.int64) * BUCKET & slots - 1) + held % BUCKET
        larger.heads[places], larger.entries[places] = self.heads[held], self.entries[held]
        return larger


def bytes_for(horizon: int, classes: int) -> int:
    return slots_for(horizon) * (HEAD.itemsize + ENTRY.itemsize * _width(classes))


def slots_for(horizon: int) -> int:
    return min(SLOTS_PER_EVENT << (horizon - 1).bit_length(), MOST_SLOTS)


def _width(classes: int) -> int:
    return min(max(classes, 1), MOST_WIDTH)


@inlined
def find_slot(weights: Weights, key: int) -> int:
    """Returns NONE for a token that has none."""
    first = np.int64(key) * BUCKET & len(weights.heads) - 1
    for slot in range(first, first + BUCKET):
        if weights.heads[slot].key == key:
            return slot
    return NONE


@inlined
def take_slot(weights: Weights, key: int) -> tuple[int, bool]:
    """And whether it was free. A bucket whose tokens all recur has none, and its rarest ages."""
    heads, first = weights.heads, int(np.int64(key)) * BUCKET & len(weights.heads) - 1
    rarest = first
    for slot in range(first, first + BUCKET):
        if heads[slot].key == key:
            return slot, False
        rarest = slot if heads[slot].updates < heads[rarest].updates else rarest
    head = heads[rarest]
    if head.updates > 1:
        head.updates -= 1
        return NONE, False
    for entry in weights.entries[rarest, : head.used]:
        entry.label = entry.weight = 0
    is_free = head.key == 0
    head.key, head.updates, head.used = key, 0, 0
    return int(rarest), is_free


@inlined
def weight_of(weights: Weights, slot: int, label: int) -> float:
    for entry in weights.entries[slot, : weights.heads[slot].used]:
        if entry.label == label:
            return float(entry.weight / STEPS)
    return 0.0


@inlined
def add_weight(weights: Weights, slot: int, label: int, change: float) -> None:
    """A class that finds no room takes the place of a smaller weight."""
    head, entries, steps, place = (
        weights.heads[slot],
        weights.entries[slot],
        round(change * STEPS),
        0,
    )
    for at in range(np.int64(head.used)):
        if entries[at].label == label:
            place, steps = at, steps + entries[at].weight
            break
        place = at if abs(entries[at].weight) < abs(entries[place].weight) else place
    else:
        if head.used < len(entries) and steps:
            place, head.used = int(np.int64(head.used)), head.used + 1
        elif not steps or abs(steps) <= abs(entries[place].weight):
            return
    entries[place].label, entries[place].weight = label, min(max(steps, -MOST_WEIGHT), MOST_WEIGHT)
