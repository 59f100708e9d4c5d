"""eGNN as a `Learner`."""

import numpy as np

from granulo.models.arrays import NONE, WITHHELD, Columns, Decisions, Flags, Floats, Ints, Rule
from granulo.models.egnn.activation import Response, nearest, respond, strongest
from granulo.models.egnn.granules import Granules, Network, Progress
from granulo.models.egnn.learning import learn, retract
from granulo.models.egnn.settings import EgnnSettings
from granulo.models.egnn.upkeep import tidy
from granulo.models.model import Learner
from granulo.models.preprocessing import ScaledBatch, sample_at
from granulo.models.runtime.kernel import as_record, entry
from granulo.models.state import Arrays, StoredState, flatten, padded
from granulo.models.store import GranuleCounts, Store, no_planes, no_rows

SPARE_SLOTS = 2  # a step can hold a new granule and a merged one before it drops any


class Egnn(Learner):
    """Its trapezoidal granules are made, widened, contracted, merged and forgotten online."""

    def __init__(self, settings: EgnnSettings) -> None:
        empty = Granules(*no_planes(5), *no_rows(2), *no_rows(3, np.int64))
        self._store = Store(empty, settings.budget + SPARE_SLOTS)
        self._settings = as_record(settings)
        self._progress = as_record(Progress(settings.width))
        self._alias: Ints = np.empty(0, np.int64)

    def open_columns(self, columns: Columns) -> None:
        self._store.widen(int(columns.indices.max()) + 1)
        granules = self._store.granules
        for corner in (granules.a, granules.b, granules.c, granules.d):
            corner[columns.indices] = np.where(columns.indicator, 0, np.nan)[:, None]
        granules.weight[columns.indices] = 1

    def process(self, batch: ScaledBatch) -> Decisions:
        store = self._store
        store.reserve(len(batch.labels) + SPARE_SLOTS)
        if batch.classes > len(self._alias):
            self._alias = np.append(self._alias, np.arange(len(self._alias), batch.classes))
        net = Network(store.granules, store.counts, self._progress, self._settings, self._alias)
        response, moved = Response.blank(store.slots), np.empty(store.slots, np.bool_)
        decisions = Decisions.blank(len(batch.labels))
        _predict_and_learn(net, batch, response, moved, decisions)
        return decisions

    def rules(self) -> list[Rule]:
        g = self._store.granules
        return [
            Rule.of(
                int(g.id[slot]),
                int(g.label[slot]),
                float(g.vitality[slot] * g.weight[:, slot].min(initial=1)),
                (corner[:, slot] for corner in (g.a, g.b, g.c, g.d)),
            )
            for slot in range(self._store.counts.held)
        ]

    def counts(self) -> GranuleCounts:
        return self._store.counts

    def boxes(self) -> list[list[Floats]]:
        g = self._store.granules
        return [[corner[:, : self._store.counts.held] for corner in (g.a, g.b, g.c, g.d)]]

    def most_bytes(self, columns: int, classes: int) -> int:
        return self._store.most_bytes(columns) + classes * self._alias.itemsize

    def state(self) -> Arrays:
        progress = flatten("progress", self._progress)
        return self._store.state("granules") | progress | {"alias": self._alias}

    def restore(self, stored: StoredState) -> None:
        classes = stored.length("alias", most=stored.classes)
        self._alias = stored.array("alias", padded(self._alias, classes), range(classes))
        self._store.restore("granules", stored, self._settings.budget, classes)
        self._progress = stored.load("progress", self._progress)


@entry
def _predict_and_learn(
    net: Network, batch: ScaledBatch, response: Response, moved: Flags, decisions: Decisions
) -> None:
    """Follow the paper's listing (§4.10)."""
    outputs = response.availability if net.settings.predict_with_neutral else response.firing
    for row in range(len(batch.labels)):
        sample = sample_at(batch, row)
        if sample.replaced != NONE:
            retract(net, sample)
        respond(net, sample, response)
        winner = strongest(outputs, response)
        if winner == NONE:
            winner = nearest(net, sample, response.distance)
        if winner != NONE:
            decisions.label[row] = net.granules.label[winner]
            decisions.granule[row] = net.granules.id[winner]
        if sample.label != WITHHELD and learn(net, sample, response, moved):
            tidy(net, sample, moved, response.distance)
