"""The latest labelled events, which trees are fitted to and rules are measured on.

Once the window is full, it takes only a sample of the events that a dominant class got right, each
weighted for those left out. So it reaches much further back for the rare class.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import scattered
from granulo.models.arrays import NONE, Bytes, Flags, Floats, Ints, Singles
from granulo.models.ensemble.binning import BINS, MISSING, OTHER, Binning, bin_of
from granulo.models.runtime.kernel import as_record, entry, inlined
from granulo.models.state import Arrays, StoredState, flatten, padded, spare_for

MOST_ROWS = 2**15
MOST_BYTES = 6_000_000
LEAST_ROWS = 256
USUAL_RATIO = 8  # of the commonest class's rows to all others, past which it is sampled
LEAST_SAMPLED = 1 / 32
# At a drift, what was learned counts for less. A lasting one raises several alarms, and so is
# forgotten in steps, while a false alarm costs little.
WEIGHT_KEPT = np.cumprod([1] + [0.3] * 8 + [1] * 247).astype(np.float32)  # by a row's doubts


@dataclass
class Cursor:
    limit: int  # in rows
    rows: int = 0
    next: int = 0  # where the next row goes; the oldest, once there are `limit`
    offered: int = 0  # events, whether they were taken or not
    added: int = 0  # rows, in all
    corrected: int = 0  # labels, in all


class Window(NamedTuple):
    values: Floats  # row by number, kept so that bins can be moved
    bins: Bytes  # input by row
    scores: Singles  # output by row: the trees' sum
    label: NDArray[np.int16]
    weight: Singles
    replaced: NDArray[np.int16]  # the label that it had before a correction, or NONE
    corrections: NDArray[np.uint16]  # that had been made before it came, wrapped round
    doubts: Bytes  # the drifts since it came, each of which has lowered its weight
    cursor: Cursor

    @classmethod
    def empty(cls, limit: int) -> "Window":
        planes = np.empty((0, 0)), np.empty((0, 0), np.uint8), np.empty((0, 0), np.float32)
        rows = (np.empty(0, kind) for kind in (np.int16, np.float32, np.int16, np.uint16, np.uint8))
        return cls._make((*planes, *rows, as_record(Cursor(limit))))

    def with_inputs(self, binning: Binning) -> "Window":
        return self._replace(
            values=padded(self.values, len(binning.edges), axis=1, fill=np.nan),
            bins=padded(self.bins, len(binning.feature), fill=MISSING),
        )

    def with_room(self, more: int, outputs: int, binning: Binning) -> "Window":
        """It may have more than its limit, or a whole fleet would grow when the limits double."""
        needed, window = min(self.cursor.rows + more, self.cursor.limit), self
        if needed > len(self.label):
            length = max(min(needed + spare_for(needed), row_limit(binning, MOST_ROWS)), needed)
            window = self._with_rows(slice(self.cursor.rows), length)
        if outputs > len(window.scores):
            window = window._replace(scores=padded(window.scores, outputs))
        return window

    def with_limit(self, limit: int) -> "Window":
        cursor = self.cursor
        if limit == cursor.limit:
            return self
        if cursor.next in (0, cursor.rows) and cursor.rows < limit:  # the rows are in order
            cursor.limit, cursor.next = limit, cursor.rows
            return self
        kept = self.oldest_first()[-limit:]
        counts = cursor.offered, cursor.added, cursor.corrected
        cursor = as_record(Cursor(limit, len(kept), len(kept) % limit, *counts))
        return self._with_rows(kept, len(kept))._replace(cursor=cursor)

    def doubt(self, drifts: int) -> None:
        """A negative count takes the latest ones back."""
        before = self.doubts[: self.cursor.rows]
        after = np.clip(before.astype(np.int64) + drifts, 0, len(WEIGHT_KEPT) - 1)
        self.weight[: len(before)] *= WEIGHT_KEPT[after] / WEIGHT_KEPT[before]
        before[:] = after

    def drop_statistics(self, binning: Binning, rows: Ints) -> None:
        is_derived = (binning.feature != np.arange(len(binning.feature))) | binning.is_candidate
        self.values[np.ix_(rows, is_derived[binning.numbers])] = np.nan
        self.bins[np.ix_(is_derived, rows)] = MISSING
        if is_derived.any():  # or what those explained would blur the leaves that rely on them
            self.weight[rows] = np.minimum(self.weight[rows], WEIGHT_KEPT[1])

    def drop(self, goes: Flags) -> None:
        """Drop these rows. The rest move to the start of the same arrays, oldest first."""
        if goes.any():
            kept = self.oldest_first()[~goes[self.oldest_first()]]
            for array in (self.values, self.bins.T, self.scores.T, *self[3:8]):
                array[: len(kept)], array[len(kept) :] = array[kept], 0
            self.cursor.rows = self.cursor.next = len(kept)

    def oldest_first(self) -> Ints:
        return np.roll(np.arange(self.cursor.rows), -self.cursor.next)

    def state(self, outputs: int) -> Arrays:
        """A row's bytes lie together and seldom move, so that a checkpoint finds little changed."""
        rows = self.cursor.rows
        window = self._with_rows(slice(rows), _slots(rows, self.cursor.limit))
        arrays = window._replace(bins=window.bins.T, scores=window.scores[:outputs])._asdict()
        named = {f"window.{name}": array for name, array in arrays.items() if name != "cursor"}
        return named | flatten("window", self.cursor)

    def restored(self, stored: StoredState, outputs: int) -> "Window":
        limits = range(LEAST_ROWS, MOST_ROWS + 1)
        cursor = stored.load("window", self.cursor, limit=limits)
        is_in_order = cursor.next == cursor.rows < cursor.limit
        stored.require(
            is_in_order or cursor.next < cursor.rows == cursor.limit, "window", "is torn"
        )
        like = self._with_rows(slice(0), _slots(cursor.rows, cursor.limit))
        return Window(
            stored.array("window.values", like.values),
            stored.array("window.bins", like.bins.T, range(BINS)).T.copy(),
            stored.array("window.scores", padded(like.scores, outputs)),
            stored.array("window.label", like.label, range(max(stored.classes, 1))),
            stored.array("window.weight", like.weight),
            stored.array("window.replaced", like.replaced, range(NONE, max(stored.classes, 1))),
            stored.array("window.corrections", like.corrections),
            stored.array("window.doubts", like.doubts),
            cursor,
        )

    def _with_rows(self, rows: slice | Ints, length: int) -> "Window":
        values, *others = (padded(a[rows], length) for a in (self.values, *self[3:8]))
        bins, scores = (np.ascontiguousarray(padded(a[:, rows], length, axis=1)) for a in self[1:3])
        return Window._make((values, bins, scores, *others, self.cursor))


def _slots(rows: int, limit: int) -> int:
    return int(min(1 << int(rows - 1).bit_length(), limit)) if rows else 0


def row_bytes(binning: Binning) -> int:
    """This is the most, with room to spare for the granules."""
    return 8 * len(binning.edges) + 4 * len(binning.place) // 3 + 10


def row_limit(binning: Binning, horizon: int) -> int:
    """Candidates come on top of the bytes, since a shorter window would cost what they gain."""
    size = row_bytes(binning) - 28 * int(binning.is_candidate.sum()) // 3
    return max(min(horizon, MOST_ROWS, MOST_BYTES // max(size, 1)), LEAST_ROWS)


@inlined
def admission(window: Window, share: float, surprise: float) -> float:
    """An event's weight, or 0 to leave it out, by its class's share and its chance of another."""
    cursor = window.cursor
    cursor.offered += 1
    chance = max(USUAL_RATIO * max((1 - share) / share, surprise), LEAST_SAMPLED)
    if cursor.rows < cursor.limit or chance >= 1:
        return 1.0
    return 1 / chance if scattered(cursor.offered) < chance else 0.0


@inlined
def add_row(window: Window, binning: Binning, values: Floats, bins: Bytes, scores: Floats) -> int:
    """Returns its position, for the caller to give it a label and a weight."""
    cursor, row = window.cursor, window.cursor.next
    cursor.rows, cursor.next = min(cursor.rows + 1, cursor.limit), (row + 1) % cursor.limit
    window.replaced[row], window.doubts[row] = NONE, 0
    window.corrections[row] = cursor.corrected % 2**16
    cursor.added += 1
    for column, value in enumerate(values):
        if not binning.is_category[column]:
            window.values[row, binning.place[column]] = value
    for input_id, found in enumerate(bins):
        window.bins[input_id, row] = found
        varies = found != window.bins[input_id, row - 1 if row else cursor.rows - 1]
        binning.is_used[input_id] |= varies & ~binning.is_candidate[input_id]
    for output in range(len(window.scores)):
        window.scores[output, row] = scores[output] if output < len(scores) else 0.0
    return row


@inlined
def find_row(window: Window, binning: Binning, values: Floats, bins: Bytes, label: int) -> int:
    """The latest that has these values and this label, or NONE."""
    cursor = window.cursor
    for age in range(1, cursor.rows + 1):
        row = cursor.next - age + (cursor.rows if age > cursor.next else 0)
        if window.label[row] == label and _holds(window, binning, row, values, bins):
            return int(row)
    return NONE


@inlined
def _holds(window: Window, binning: Binning, row: int, values: Floats, bins: Bytes) -> bool:
    """The row may have lost a statistic since, or come before its category had a bin."""
    for column, value in enumerate(values):
        if binning.is_category[column]:
            differs = bins[column] != window.bins[column, row] < OTHER
        else:
            held = window.values[row, binning.place[column]]
            differs = held != value and not np.isnan(held)
        if differs:
            return False
    return True


@entry
def bin_again(window: Window, numbers: Ints, binning: Binning) -> None:
    for number, input_id in enumerate(numbers):
        for row in range(window.cursor.rows):
            window.bins[input_id, row] = bin_of(binning.edges[number], window.values[row, number])
            varies = window.bins[input_id, row] != window.bins[input_id, 0]
            binning.is_used[input_id] |= varies & ~binning.is_candidate[input_id]
