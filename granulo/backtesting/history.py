"""What became of each event of a backtest, for its charts and its known changes."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.backtesting.scored import Scored
from granulo.models.arrays import NONE, Ints, Singles

# Classes are numbered as in the run's totals, but from 1, so that a blank row has none.
EVENT = np.dtype([("time", "<f8"), ("label_at", "<i8"), ("label", "<i4")])
ANSWER = np.dtype([("guess", "<i4"), ("confidence", "<f4"), ("has_opinion", "?")])


def with_room(rows: NDArray[Any], last: int) -> NDArray[Any]:
    """Give these rows, or a copy with blank ones added that reaches `last`."""
    if last < len(rows):
        return rows
    grown = np.zeros(2 * last, rows.dtype)
    grown.view(np.uint8)[: rows.nbytes] = rows.view(np.uint8)  # many times quicker than by field
    return grown


class History:
    """Its arrays are by the event's number. Row 0 takes those that a saved model brought along."""

    def __init__(self) -> None:
        self._length = 1
        self._events = np.zeros(1, EVENT)
        self._answers: defaultdict[str, NDArray[Any]] = defaultdict(lambda: np.zeros(1, ANSWER))
        # In pieces: some events' numbers, their likeliest classes, and those classes' chances.
        self._ranks: defaultdict[str, list[tuple[NDArray[Any], ...]]] = defaultdict(list)

    def add(self, batch: Scored, places: Ints) -> None:
        """`places` has the number of each of the batch's classes in the run's totals."""
        codes = np.append(places + 1, [0, 0]).astype(np.int32)  # the last two are for the negative
        new = np.flatnonzero(~batch.is_repeat)
        numbers, self._length = batch.numbers[new], max(self._length, batch.numbers.max() + 1)
        events = self._events = with_room(self._events, self._length)
        events["time"][numbers] = batch.times[new]
        labelled = np.flatnonzero(batch.labels >= 0)
        events["label"][batch.numbers[labelled]] = codes[batch.labels[labelled]]
        first = labelled[batch.replaced[labelled] == NONE]
        events["label_at"][batch.numbers[first]] = batch.now[first]
        for row, name in enumerate(batch.predictors):
            answers = self._answers[name] = with_room(self._answers[name], self._length)
            answers["guess"][numbers] = codes.take(batch.guesses[row].take(new))
            answers["has_opinion"][numbers] = batch.has_opinion(row)[new]
            if row < len(batch.confidences):
                answers["confidence"][numbers] = batch.confidences[row].take(new)
        for name, ranks in batch.ranks.items():
            own = ranks.take(new, axis=0)
            self._ranks[name].append((numbers, codes.take(own["label"]), own["probability"].copy()))

    @property
    def events(self) -> NDArray[Any]:
        """`label_at` is how many events had come when the models got its label, or 0."""
        self._events[0] = 0
        return self._events[: self._length]

    def answers(self, predictor: str) -> NDArray[Any]:
        return with_room(self._answers[predictor], self._length)[: self._length]

    def chances(self, predictor: str, label: int) -> Singles:
        """Give each event's probability of a class, or NaN where it had no probabilities."""
        chances = np.full(self._length, np.nan, np.float32)
        for numbers, labels, probabilities in self._ranks[predictor]:
            own = (probabilities * (labels == label)).sum(axis=1)
            chances[numbers] = np.where(labels[:, 0] > 0, own, np.nan)
        return chances
