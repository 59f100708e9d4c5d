"""A min-max network as a `Learner`."""

import numpy as np

from models.arrays import NONE, Columns, Decisions, Floats, Rule
from models.kernel import as_record, kernel
from models.lookout import ScaledBatch, sample_at
from models.minmax.boxes import Boxes, Network, Progress, measure_shortfalls, winner
from models.minmax.learning import learn
from models.minmax.settings import FmmSettings
from models.state import Arrays, flatten, unflatten
from models.store import Census, Store, no_planes, no_rows


class MinMax:
    """Boxes that grow to take in samples of their class. It learns from labelled events only."""

    def __init__(self, settings: FmmSettings) -> None:
        empty = Boxes(*no_planes(2), *no_rows(1), *no_rows(3, np.int64))
        self._store = Store(empty, settings.budget + 1)
        self._settings = as_record(settings)
        self._progress = as_record(Progress())

    def open_columns(self, columns: Columns) -> None:
        self._store.widen(int(columns.indices.max()) + 1)
        for corner in (self._store.granules.low, self._store.granules.high):
            corner[columns.indices] = np.where(columns.indicator, 0, np.nan)[:, None]

    def process(self, batch: ScaledBatch) -> Decisions:
        store = self._store
        store.reserve(len(batch.labels))
        net = Network(store.granules, store.census, self._progress, self._settings)
        decisions = Decisions.blank(len(batch.labels))
        _predict_and_learn(net, batch, np.empty(store.slots), decisions)
        return decisions

    def rules(self) -> list[Rule]:
        b = self._store.granules
        return [
            Rule(
                int(b.id[slot]),
                int(b.label[slot]),
                float(b.samples[slot]),
                *(corner[:, slot].copy() for corner in (b.low, b.low, b.high, b.high)),
            )
            for slot in range(self._store.census.held)
        ]

    def census(self) -> Census:
        return self._store.census

    def most_bytes(self, columns: int, classes: int) -> int:
        return self._store.most_bytes(columns)

    def state(self) -> Arrays:
        return self._store.state("boxes") | flatten("progress", self._progress)

    def restore(self, arrays: Arrays) -> None:
        self._store.restore("boxes", arrays)
        self._progress = unflatten("progress", self._progress, arrays)


@kernel
def _predict_and_learn(
    net: Network, batch: ScaledBatch, shortfall: Floats, decisions: Decisions
) -> None:
    for row in range(len(batch.labels)):
        sample = sample_at(batch, row)
        measure_shortfalls(net, sample, shortfall)
        best = winner(net, sample, shortfall)
        if best != NONE:
            decisions.label[row] = net.boxes.label[best]
            decisions.granule[row] = net.boxes.id[best]
        if sample.label >= 0:
            learn(net, sample, shortfall)
