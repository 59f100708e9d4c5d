"""Taking back what wrong labels have taught.

A few corrections, or a steady flow of them, reverse the steps that their labels caused. After a
burst that overshoots, since the later steps built on the earlier ones. So a burst's corrections
only change the labels in the window, and when enough of a class's have changed there is a refit.
The additive model learns the window afresh, and the trees that saw wrong labels are grown again.

Wrong labels also favour whichever member takes them up soonest. What the members said meanwhile
was said under their influence, and can't be judged again. So the mix goes back to what it was.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Singles
from granulo.models.ensemble.mix import Mix
from granulo.models.ensemble.shares import Shares
from granulo.models.ensemble.tabular import Tabular
from granulo.models.ensemble.window import Window
from granulo.models.forecasts import MEMBERS
from granulo.models.runtime.kernel import as_record, inlined
from granulo.models.state import Arrays, StoredState, flatten, padded

# A refit is due when this share of a class's labels has changed. Later labels pay for it, and a
# stream whose corrections never end has to make do with the second share.
REFIT_SHARE, SPARING_SHARE = 0.02, 0.25
LABELS_PER_ROW, MOST_OWED = 1 / 8, 2**19  # the price by the window's size, and the debt in labels
FEW_CORRECTIONS, BURST = 5, 3  # a burst has this many, and this many times the flow's
LEAST_SPAN = 512  # rows, over which a flow is measured
STEP, STEPS = 256, 64  # rows; together, about as far back as a label can be corrected
PULL = 3.0  # times the share of a class's labels that were wrong: how far the mix goes back
MISLED = 0.5  # of the way. Short of it, the trees and the mix recover by themselves


@dataclass
class Pending:
    """Of a burst's corrections since the last refit. Rows are counted as the window takes them."""

    start: int = 0  # these two bound their rows
    end: int = 0  # 0 while there is none
    changes: int = 0
    drifts: int = 0  # the most that have come since one of those
    latest_event: int = 0
    owed_until: int = 0  # the count of labels by which the refits so far are paid for
    misled_to: int = 0  # the events up to this number were predicted under wrong labels
    is_burst: bool = False  # the latest correction was part of one


class Corrections(NamedTuple):
    pending: Pending
    changed: Floats  # by class: the labels that it has gained or lost since the last refit
    mixes: Singles  # a ring, by step: the members' weights, and then the sharpness

    @classmethod
    def none(cls, mix: Mix) -> "Corrections":
        start = np.append(mix.weight, mix.sharpness).astype(np.float32)
        return cls(as_record(Pending()), np.zeros(0), np.tile(start, (STEPS, 1)))

    def with_classes(self, classes: int) -> "Corrections":
        return self._replace(changed=padded(self.changed, classes)[:classes])

    def refit(self, tabular: Tabular, mix: Mix, shares: Shares, priors: Floats) -> None:
        """`priors` is a view of the shares' logits."""
        window, pending, changed = tabular.window, self.pending, self.changed
        added, start, end = int(window.cursor.added), int(pending.start), int(pending.end)
        since = window.oldest_first()[::-1][: max(added - start, 0)]
        rows = since[max(added - end, 0) :]
        now, before = window.label[rows], window.replaced[rows]
        is_corrected = before != NONE
        held, gained, lost = (
            np.bincount(labels, minlength=len(changed))
            for labels in (now, now[is_corrected], before[is_corrected])
        )
        part = min(PULL * float(np.max((gained + lost) / np.maximum(held + lost, 1))), 1.0)
        if 2 * is_corrected.sum() > len(rows):
            window.drop_statistics(tabular.binning, since)  # they were taken from wrong labels
        if part > MISLED:
            window.doubt(-int(pending.drifts))
            label, weight = (own[: window.cursor.rows] for own in (window.label, window.weight))
            shares.recount(np.bincount(label, weight, len(changed)).astype(float))
            binning = tabular.binning
            binning.is_used[binning.is_candidate] = False  # the wrong labels may have earned that
            tabular.grow_again(priors, start)
            pending.misled_to = pending.latest_event
        tabular.fit_additive(priors)
        if part:
            self._go_back(mix, start // STEP, (added - 1) // STEP, part)
        pending.end = pending.changes = pending.drifts = changed[:] = 0
        price = int(LABELS_PER_ROW * window.cursor.rows)
        owed = min(max(pending.owed_until - tabular.schedule.labels, 0), MOST_OWED)
        pending.owed_until = tabular.schedule.labels + owed + price

    def state(self, classes: int) -> Arrays:
        return flatten("corrections", self.pending) | {
            "corrections.changed": self.with_classes(classes).changed,
            "corrections.mixes": self.mixes,
        }

    def restored(self, stored: StoredState, classes: int) -> "Corrections":
        changed = stored.array("corrections.changed", np.zeros(classes))
        mixes = stored.array("corrections.mixes", self.mixes)
        stored.require((mixes > 0).all(), "corrections.mixes", "is out of range")
        return Corrections(stored.load("corrections", self.pending), changed, mixes)

    def _go_back(self, mix: Mix, step: int, latest: int, part: float) -> None:
        """The later steps go back too, as the next corrections may start from one of them."""
        since = np.arange(max(step, latest - STEPS + 1), latest + 1) % STEPS
        before = self.mixes[since[0]].copy()
        self.mixes[since] += np.float32(part) * (before - self.mixes[since])
        mix.weight[:] += part * (before[:MEMBERS] - mix.weight)
        mix.sharpness[:] += part * (before[MEMBERS:] - mix.sharpness)
        mix.calibration.forget(part)
        mix.pivot[:] *= 1 - part


@inlined
def note_mix(corrections: Corrections, mix: Mix, added: int) -> None:
    """Call this before the window takes a row."""
    if added % STEP == 0:
        own = corrections.mixes[added // STEP % STEPS]
        for member in range(MEMBERS):
            own[member] = mix.weight[member]
        own[MEMBERS] = mix.sharpness[0]


@inlined
def note_correction(pending: Pending, window: Window, row: int, event: int) -> bool:
    """Returns whether it is part of a burst. With no row, it is taken to be like the last.

    In a steady flow there have been about as many corrections since the row came as in as long a
    time before it, and in as long again before that. Two bursts in a row are no flow.
    """
    cursor = window.cursor
    if row != NONE:
        age = (cursor.next - 1 - row) % cursor.rows
        span = min(max(age, LEAST_SPAN), (cursor.rows - 1 - age) // 2)
        since, usual = _made_between(window, row, cursor.corrected), 2**16
        for later in (row, row - span):
            until = window.corrections[later % cursor.rows]
            usual = min(usual, _made_between(window, (later - span) % cursor.rows, until))
        pending.is_burst = since > FEW_CORRECTIONS + BURST * usual * (age + 1) / max(span, 1)
        if pending.is_burst:
            place = cursor.added - 1 - age
            pending.start = min(pending.start, place) if pending.end else place
            pending.end, pending.latest_event = max(pending.end, place + 1), event
            pending.drifts = max(pending.drifts, window.doubts[row])
    cursor.corrected += 1
    return pending.is_burst


@inlined
def _made_between(window: Window, row: int, until: int) -> int:
    return int((np.int64(until) - window.corrections[row]) % 2**16)


@inlined
def note_change(
    corrections: Corrections, shares: Shares, replaced: int, label: int, labels: int, classes: int
) -> bool:
    """Returns whether a refit is due. `labels` and `classes` count those that have been learned.

    It takes more changes where there are many classes, or one of them would always be due.
    """
    changed, pending = corrections.changed, corrections.pending
    share = REFIT_SHARE if pending.owed_until <= labels + MOST_OWED else SPARING_SHARE
    pending.changes += 1
    is_due = pending.changes >= share * shares.total[0] + classes
    for own in (replaced, label):
        changed[own] += 1
        is_due |= changed[own] >= share * shares.labels[own] + classes
    return bool(is_due)
