"""What acting on a class would give: at the decision that was taken, and at each threshold."""

from typing import Any, NamedTuple

import numpy as np

from granulo.backtesting.scored import Scored
from granulo.models.arrays import NONE, Flags, Floats, Ints
from granulo.models.state import padded

THRESHOLDS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9
PARTS = 16  # of the run, at most. They double in length as it goes on
# What is counted: events, those with a label, those whose label is the class, and their amount.
EVENTS, LABELLED, HITS, AMOUNT = range(4)

Figures = dict[str, Any]


class Flagging(NamedTuple):
    """What a predictor said of each of a batch's rows."""

    is_answered: Flags
    classes: Ints  # a row of them, filled up with NONE
    levels: Ints  # of each of those, or -1 if it is below the lowest


class Tally:
    """It holds counts of events by the class that they were flagged as, a level and a part.

    One more level has the class's own events, whether they were flagged or not.
    """

    def __init__(self, levels: int) -> None:
        self._counts = np.zeros((0, levels + 1, PARTS, 4))
        self._answered = np.zeros((2, PARTS))  # EVENTS and LABELLED
        self._length = 1  # of a part, in events

    def add(self, batch: Scored, amounts: Floats, places: Ints, flagging: Flagging) -> None:
        is_answered, flags, levels = flagging
        self._make_room(places.max(initial=0) + 1, batch.numbers.max())
        parts, is_new = batch.numbers // self._length, ~batch.is_repeat
        is_flag = (flags >= 0) & (levels >= 0)
        self._answered[EVENTS] += np.bincount(parts[is_answered & is_new], minlength=PARTS)
        rows, flagged = is_flag.nonzero()[0], flags[is_flag]
        cells = self._cells(places[flagged], levels[is_flag], parts[rows])
        counts = self._counts.reshape(-1)
        np.add.at(counts, cells[is_new[rows]] + EVENTS, 1.0)
        for labels, sign in (batch.labels, 1.0), (batch.replaced, -1.0):
            if len(known := np.flatnonzero(is_answered & (labels >= 0))):
                np.add.at(counts, cells[labels[rows] >= 0] + LABELLED, sign)
                self._answered[LABELLED] += sign * np.bincount(parts[known], minlength=PARTS)
                is_hit = labels[rows] == flagged
                own = self._cells(places[labels[known]], self._counts.shape[1] - 1, parts[known])
                hits = np.concatenate([cells[is_hit], own])
                np.add.at(counts, hits + HITS, sign)
                np.add.at(counts, hits + AMOUNT, sign * amounts[np.append(rows[is_hit], known)])

    def figures(self, label: int, per_day: float | None, has_amounts: bool) -> list[Figures]:
        """For flagging from each level up. `lately` has the same for the run's later half."""
        scored = np.flatnonzero(self._counts[:, -1, :, HITS].any(axis=0))
        first, end = (int(scored[0]), int(scored[-1]) + 1) if len(scored) else (0, PARTS)
        middle, given = (first + end) // 2, (label, per_day, has_amounts)
        whole, later = self._over(slice(None), *given), self._over(slice(middle, end), *given)
        start = {"from_event": max(middle * self._length, 1)}
        return [own | {"lately": start | late} for own, late in zip(whole, later, strict=True)]

    def _over(
        self, parts: slice, label: int, per_day: float | None, has_amounts: bool
    ) -> list[Figures]:
        """A part's flags count as far as it has labels, so all figures are of the same events."""
        by_part = padded(self._counts, label + 1)[label, :, parts].copy()
        answered, known = self._answered[:, parts]
        known = known if known.any() else answered
        by_part[..., EVENTS] *= known / np.maximum(answered, 1)
        counts = by_part.sum(axis=1)
        events, amount = counts[-1, HITS:].tolist()
        return [
            {
                "flagged_share": (share := flagged / max(float(known.sum()), 1)),
                "flagged_per_day": per_day and share * per_day,
                "precision": hits / labelled if labelled else None,
                "recall": hits / events if events else None,
                "amount_caught": round(caught, 4) if has_amounts else None,
                "amount_missed": round(amount - caught, 4) + 0.0 if has_amounts else None,
            }
            for flagged, labelled, hits, caught in counts[-2::-1].cumsum(axis=0)[::-1].tolist()
        ]

    def _cells(self, classes: Ints, levels: Ints | int, parts: Ints) -> Ints:
        return ((classes * self._counts.shape[1] + levels) * PARTS + parts) * 4

    def _make_room(self, classes: int, last_event: int) -> None:
        if classes > len(self._counts):
            self._counts = padded(self._counts, classes)
        while last_event >= PARTS * self._length:
            self._length *= 2
            self._answered = padded(self._answered[:, ::2] + self._answered[:, 1::2], PARTS, axis=1)
            pairs = self._counts[:, :, ::2] + self._counts[:, :, 1::2]
            self._counts = padded(pairs, PARTS, axis=2)


class Tallies:
    """It holds one predictor's tallies: of its predictions, and of its probabilities."""

    def __init__(self, own_threshold: float | None) -> None:
        self.thresholds = sorted({*THRESHOLDS, own_threshold or THRESHOLDS[0]})
        self.taken, self.possible = Tally(1), Tally(len(self.thresholds))

    def add(self, batch: Scored, row: int, amounts: Floats, places: Ints) -> None:
        guesses = batch.guesses[row, :, None]
        taken = Flagging(batch.has_opinion(row), guesses, np.zeros_like(guesses))
        self.taken.add(batch, amounts, places, taken)
        if (ranks := batch.ranks.get(batch.predictors[row])) is not None:
            chances = ranks["probability"]  # NaN where an incumbent gave a class alone
            levels = np.array(self.thresholds, np.float32).searchsorted(chances, "right") - 1
            flags = np.where(np.isnan(chances), NONE, ranks["label"])
            self.possible.add(batch, amounts, places, Flagging(flags[:, 0] >= 0, flags, levels))
