"""What the granular member holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import NONE, Columns, Flags, Floats, Ints, Rule
from granulo.models.ensemble.granular.classes import Classes
from granulo.models.ensemble.granular.combiner import Combiner
from granulo.models.ensemble.granular.forgetting import ErrorJump
from granulo.models.ensemble.granular.granules import BOX_PLANES, TIERS, Granules, Tiers, share_out
from granulo.models.ensemble.granular.self_labels import SelfLabelPolicy
from granulo.models.ensemble.granular.standardizer import Standardizer
from granulo.models.ensemble.granular.steps import Parts, Progress, Work
from granulo.models.ensemble.granular.updates import MOST_SUPPORT
from granulo.models.ensemble.settings import EnsembleSettings
from granulo.models.runtime.kernel import as_record
from granulo.models.scale import blurred
from granulo.models.state import Arrays, StoredState, flatten, padded
from granulo.models.store import GranuleCounts, Store

# Rows a multiple of 32 slots long would put all of a granule's columns in a few cache sets.
UNEVEN_ROWS = 16
SPAN = 4  # deviations, as a rule


class Granular:
    """Recent, coarse and fine granules and four class-wide voters, weighted by how they do."""

    def __init__(self, settings: EnsembleSettings) -> None:
        self._store = Store(Granules.empty(), settings.budget | UNEVEN_ROWS, BOX_PLANES)
        self._bounds: Ints = np.zeros(TIERS + 1, np.int64)
        self._budgets = share_out(settings.budget)
        self._standardizer = Standardizer.empty()
        self._relevance: Floats = np.empty(0)
        self._classes = Classes.empty()
        self._combiner = Combiner.untrained()
        self._progress = as_record(Progress())
        self._jump = as_record(ErrorJump())
        self._policy = as_record(SelfLabelPolicy())
        self._settings = as_record(settings)
        self._is_category: Flags = np.empty(0, np.bool_)
        self._class_columns: Ints = np.empty(0, np.int64)
        self._work_size = 0, 0, 0
        self._work = Work.blank(self._is_category, 0, 0)

    def open_columns(self, columns: Columns) -> None:
        self._start_afresh(columns)
        self._is_category = np.append(self._is_category, columns.is_category)
        of_classes = columns.indices[columns.is_category & columns.derived]
        self._class_columns = np.append(self._class_columns, of_classes)

    def _start_afresh(self, columns: Columns) -> None:
        width = int(columns.indices.max()) + 1
        self._store.widen(width)
        granules = self._store.granules
        for plane in (granules.low.T, granules.centroid, granules.high.T):
            plane[columns.indices] = np.nan
        self._standardizer = self._standardizer.with_columns(columns)
        self._classes = self._classes.with_columns(columns)
        self._relevance = padded(self._relevance, width)
        self._relevance[columns.indices] = 1

    def forget_category(self, column: int, slot: int) -> None:
        granules = self._store.granules
        for slots in (granules.centroid[column], granules.high[:, column]):
            slots[slots == slot] = NONE

    def drop_categories(self, column: int, slots: list[int]) -> None:
        """Drop the granules whose usual category is one of these, and is also their latest."""
        granules, held = self._store.granules, self._store.counts.held
        usual, latest = granules.centroid[column, :held], granules.high[:held, column]
        self._drop(np.isin(usual, slots) & (usual == latest))

    def drop_numbers(self, column: int, match: Callable[[Floats], Flags], known: Floats) -> None:
        """Drop the granules that have had only one number there: a whole match, or a known one."""
        granules, held = self._store.granules, self._store.counts.held
        values = self._standardizer.in_user_units(granules.centroid[:, :held])[:, column]
        is_point = granules.low[:held, column] == granules.high[:held, column]
        origin = self._standardizer.origin[column]  # from which they count, in single precision
        is_known = np.isclose(values[:, None] - origin, known - origin, 2**-22, 0).any(axis=1)
        self._drop(is_point & (is_known | match(np.rint(values))))

    def blur(self, private: list[int]) -> None:
        """Forget these columns and constants. Round the rest, since a granule may be one event."""
        granules, own = self._store.granules, self._standardizer
        planes = granules.low.T, granules.centroid, granules.high.T
        for column, span in enumerate(np.sqrt(own.variance) * (own.zoom > 0) * SPAN):
            if self._is_category[column]:
                for plane in planes if column in private else ():
                    plane[column] = NONE  # a gap would let old granules match every new value
            elif column in private or not span:
                self._start_afresh(Columns.numbers(np.array([column])))
            else:
                zoom, origin = own.zoom[column], own.origin[column]
                own.origin[column] = own.mean[column]  # in place of the first event's value
                for plane in planes:
                    values = blurred(origin + plane[column] / zoom, span)
                    plane[column] = (values - own.origin[column]) * zoom

    def _drop(self, goes: Flags) -> None:
        kept = np.flatnonzero(~goes)
        arrays: tuple[NDArray[Any], ...] = self._store.granules
        for position, array in enumerate(arrays):
            by_granule = array if position in BOX_PLANES else array.T
            by_granule[: len(kept)] = by_granule[kept]
        self._bounds[:], self._store.counts.held = kept.searchsorted(self._bounds), len(kept)

    def prepare(self, events: int, classes: int) -> tuple[Parts, Work]:
        """What the kernels need for a batch."""
        store = self._store
        store.reserve(TIERS * events)
        if classes > len(self._classes.events):
            self._classes = self._classes.with_classes(classes)
        parts = Parts(
            Tiers(store.granules, store.counts, self._bounds, self._budgets),
            self._standardizer,
            self._relevance,
            self._classes,
            self._combiner,
            self._progress,
            self._jump,
            self._policy,
            self._settings,
            self._class_columns,
        )
        size = len(self._relevance), store.slots, len(self._classes.events)
        if size != self._work_size:
            self._work, self._work_size = Work.blank(self._is_category, *size[1:]), size
        return parts, self._work

    @property
    def classes(self) -> int:
        """Every label that has been learned is below this."""
        return int(self._progress.classes)

    @property
    def examples(self) -> int:
        return int(self._progress.step)

    def rules(self) -> list[Rule]:
        """A rule's strength is the events that it has taken, less a share for recent mistakes."""
        g, held = self._store.granules, self._store.counts.held
        low, core, high = (
            self._standardizer.in_user_units(p[:, :held]) for p in (g.low.T, g.centroid, g.high.T)
        )
        categories = [
            {
                column: sorted({int(slot) for slot in (usual[column], last[column])} - {NONE})
                for column in np.flatnonzero(self._is_category & ~np.isnan(usual)).tolist()
            }
            for usual, last in zip(core, high, strict=True)
        ]
        core[:, self._is_category] = np.nan
        low, high = np.minimum(low, core), np.maximum(high, core)  # a nudge leaves the box behind
        events = g.events[:held]
        strength = events * g.support[:held] / np.minimum(events, MOST_SUPPORT)
        heads = zip(g.id[:held].tolist(), g.label[:held].tolist(), strength.tolist(), strict=True)
        return [
            Rule(*head, low[i], core[i], core[i], high[i], categories[i])
            for i, head in enumerate(heads)
        ]

    def counts(self) -> GranuleCounts:
        return self._store.counts

    def most_bytes(self, columns: int, classes: int) -> int:
        per_column = len(self._standardizer) + 1 + 4 * classes
        fixed = sum(array.nbytes for array in self._combiner)
        return self._store.most_bytes(columns) + 8 * (columns * per_column + 3 * classes) + fixed

    def state(self) -> Arrays:
        return (
            self._store.state("granules")
            | {"bounds": self._bounds, "relevance": self._relevance}
            | flatten("standardizer", self._standardizer)
            # There may be room for more classes, depending on how events were batched.
            | flatten("classes", self._classes.first(self._progress.classes))
            | flatten("combiner", self._combiner)
            | flatten("progress", self._progress)
            | flatten("error_jump", self._jump)
            | flatten("self_labels", self._policy)
        )

    def restore(self, stored: StoredState) -> None:
        self._progress = stored.load("progress", self._progress, classes=range(stored.classes + 1))
        known = self._progress.classes
        self._store.restore("granules", stored, self._budgets.sum(), known)
        self._bounds = stored.array("bounds", self._bounds)
        sizes = np.diff(self._bounds)
        fits = ((sizes >= 0) & (sizes <= self._budgets)).all()
        spans_all = self._bounds[[0, -1]].tolist() == [0, self._store.counts.held]
        stored.require(fits and spans_all, "bounds", "don't divide the granules")
        self._relevance = stored.array("relevance", self._relevance)
        self._standardizer = stored.load("standardizer", self._standardizer)
        self._classes = stored.load("classes", self._classes.with_classes(known))
        self._combiner = stored.load("combiner", self._combiner)
        self._jump = stored.load("error_jump", self._jump)
        self._policy = stored.load("self_labels", self._policy)
