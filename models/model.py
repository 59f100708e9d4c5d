"""The one interface that every model meets."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

from models.arrays import Batch, Columns, Decisions, Flags, Floats, Ints, Rule
from models.catalogue import KINDS
from models.lookout import Lookout, ScaledBatch
from models.outliers import FLAG_SCORE
from models.settings import LearnerSettings
from models.state import Arrays
from models.store import Census


class Learner(Protocol):
    """An algorithm that keeps granules. No result may depend on where batches begin and end."""

    def open_columns(self, columns: Columns) -> None: ...

    def process(self, batch: ScaledBatch) -> Decisions:
        """Predict each event and then learn it, one after another."""

    def rules(self) -> list[Rule]: ...

    def census(self) -> Census: ...

    def most_bytes(self, columns: int, classes: int) -> int:
        """The size of the state once the budget is used up."""

    def state(self) -> Arrays: ...

    def restore(self, arrays: Arrays) -> None: ...


class Predictions(NamedTuple):
    label: Ints
    granule: Ints
    probability: Floats
    outlier_score: Floats

    @property
    def outlier(self) -> Flags:
        return self.outlier_score > FLAG_SCORE


class Model:
    """A learner behind a lookout, so that it takes unscaled input and flags outliers."""

    def __init__(self, settings: LearnerSettings, learner: Learner) -> None:
        self.settings = settings
        self._learner = learner
        self._lookout = Lookout()

    def open_columns(self, columns: Columns) -> None:
        """Call this before the first batch that has these columns."""
        self._lookout.open_columns(columns)
        self._learner.open_columns(columns)

    def process(self, batch: Batch) -> Predictions:
        scaled, outlier_scores = self._lookout.inspect(batch)
        if self.settings.span:
            scaled.span.fill(self.settings.span)
        return Predictions(*self._learner.process(scaled), outlier_scores)

    def rules(self) -> list[Rule]:
        """The granules, strongest first."""
        return sorted(self._learner.rules(), key=lambda rule: -rule.strength)

    def census(self) -> Census:
        return self._learner.census()

    def most_bytes(self, columns: int, classes: int) -> int:
        return sum(part.most_bytes(columns, classes) for part in (self._lookout, self._learner))

    def state(self) -> Arrays:
        """Views of the live arrays: store or copy them before the next batch."""
        return self._lookout.state() | self._learner.state()

    def restore(self, arrays: Arrays) -> None:
        self._lookout.restore(arrays)
        self._learner.restore(arrays)


def create_model(kind: str, settings: Mapping[str, Any] | None = None) -> Model:
    """A new model, with the given settings in place of its defaults."""
    validated = KINDS[kind].settings.model_validate(settings or {})
    return Model(validated, resolve_name(KINDS[kind].learner)(validated))
