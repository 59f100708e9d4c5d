"""A min-max network as a `Learner`."""

import numpy as np

from granulo.models.arrays import NONE, Columns, Decisions, Floats, Rule
from granulo.models.minmax.boxes import Boxes, Network, Progress, has_room
from granulo.models.minmax.cutting import Trial
from granulo.models.minmax.learning import learn, retract
from granulo.models.minmax.matching import Match, measure, winner
from granulo.models.minmax.settings import BoxSettings
from granulo.models.model import Learner
from granulo.models.preprocessing import ScaledBatch, sample_at
from granulo.models.runtime.kernel import as_record, entry
from granulo.models.state import Arrays, StoredState, flatten
from granulo.models.store import GranuleCounts, Store, no_planes, no_rows


class MinMax(Learner):
    """Its boxes grow to take in samples of their class. It learns from labelled events only."""

    def __init__(self, settings: BoxSettings, **changes: float) -> None:
        self._method = as_record(settings.method(**changes))
        empty = Boxes(*no_planes(3), *no_rows(1), *no_rows(4, np.int64))
        self._store = Store(empty, int(self._method.budget) + 1)
        self._progress = as_record(Progress())

    def open_columns(self, columns: Columns) -> None:
        self._store.widen(int(columns.indices.max()) + 1)
        boxes = self._store.granules
        for plane in (boxes.low, boxes.high, boxes.centroid):
            plane[columns.indices] = np.where(columns.indicator, 0, np.nan)[:, None]
        if not self._method.has_centroids:
            self._store.granules = boxes._replace(centroid=boxes.centroid[:0].copy())

    def network(self, events: int = 0) -> Network:
        """Return the state, with room for one step and, unless boxes split, for these events."""
        store = self._store
        store.reserve(store.counts.held + 1 + events)
        return Network(store.granules, store.counts, self._progress, self._method)

    def process(self, batch: ScaledBatch) -> Decisions:
        events, columns = batch.low.shape
        decisions, row = Decisions.blank(events), 0
        while row < events:
            net, slots = self.network(events - row), self._store.slots
            match, trial = Match(*np.empty((2, slots))), Trial.blank(columns, slots)
            row = _predict_and_learn(net, batch, row, match, trial, decisions)
        return decisions

    def clear(self) -> None:
        """Drop every box. Their ids are not used again."""
        self._store.counts.held = 0

    def rules(self) -> list[Rule]:
        b = self._store.granules
        return [
            Rule.of(
                int(b.id[slot]),
                int(b.label[slot]),
                float(b.samples[slot]),
                (corner[:, slot] for corner in (b.low, b.low, b.high, b.high)),
            )
            for slot in range(self._store.counts.held)
        ]

    def counts(self) -> GranuleCounts:
        return self._store.counts

    def boxes(self) -> list[list[Floats]]:
        b, held = self._store.granules, self._store.counts.held
        return [[plane[:, :held] for plane in (b.low, b.high, b.centroid) if len(plane)]]

    def most_bytes(self, columns: int, classes: int) -> int:
        return self._store.most_bytes(columns)

    def state(self) -> Arrays:
        return self._store.state("boxes") | flatten("progress", self._progress)

    def restore(self, stored: StoredState) -> None:
        self._store.restore("boxes", stored, self._method.budget, stored.classes)
        self._progress = stored.load("progress", self._progress)


@entry
def _predict_and_learn(
    net: Network, batch: ScaledBatch, start: int, match: Match, trial: Trial, decisions: Decisions
) -> int:
    """Returns the row at which it stopped, which is early if the boxes need more room."""
    for row in range(start, len(batch.labels)):
        if not has_room(net):
            return row
        sample = sample_at(batch, row)
        if sample.replaced != NONE:
            retract(net, sample, match)
        measure(net, sample, match)
        best = winner(net, sample, match)
        if best != NONE:
            decisions.label[row] = net.boxes.label[best]
            decisions.granule[row] = net.boxes.id[best]
        if sample.label >= 0:
            learn(net, sample, match, trial)
    return len(batch.labels)
