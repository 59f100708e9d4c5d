"""Numbering a run's events in the order of their records, whichever streams they are for.

A stream's own numbers won't do: they go on from a saved model's, and start again at a reset.
"""

from array import array
from itertools import accumulate, pairwise

import numpy as np

from granulo.models.arrays import Ints
from granulo.pipeline.scoring.batch import ScoredBatch


class StepNumbers:
    """It holds how many events the run had had by each row of one step's batches."""

    def __init__(self, batches: list[ScoredBatch], earlier_events: int) -> None:
        self.offsets = [one.values.records.offsets[one.result.positions] for one in batches]
        offsets = np.concatenate([[-1], *self.offsets])  # the first stands for the earlier steps
        is_new = ~np.concatenate([[True], *(batch.result.is_repeat for batch in batches)])
        order, now = offsets.argsort(kind="stable"), np.empty_like(offsets)
        now[order] = self._in_order = earlier_events + is_new[order].cumsum()
        self._offsets_in_order = offsets[order]
        edges = accumulate(map(len, self.offsets), initial=1)
        self.by_batch = [now[start:end] for start, end in pairwise(edges)]
        self.events = int(self._in_order[-1])

    def at(self, offset: int) -> int:
        """The same, once that record had been taken."""
        return int(self._in_order[self._offsets_in_order.searchsorted(offset, "right") - 1])


class StreamNumbers:
    """It holds the run's number of a stream's events, to find the one that a label is for."""

    def __init__(self) -> None:
        self._lone = 0  # its events before any other stream's, which need no list
        self._later = array("q", [0])

    def of(self, batch: ScoredBatch, now: Ints) -> Ints:
        """By row. An event that a saved model brought along gets 0."""
        result = batch.result
        if self._lone + result.predictions == now[-1]:
            self._lone += result.predictions
            return np.maximum(result.numbers + (self._lone - batch.events), 0)
        self._later.frombytes(now[~result.is_repeat].tobytes())
        if result.predictions == len(now):
            return now
        places = result.numbers + (len(self._later) - 1 - batch.events)
        listed = np.frombuffer(self._later, np.int64).take(places, mode="clip")
        return np.where(places > 0, listed, np.maximum(places + self._lone, 0))
