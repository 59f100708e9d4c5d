"""The one interface that every model meets."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

from granulo.models.arrays import Batch, Columns, Decisions, Flags, Floats, Ints, Rule
from granulo.models.catalogue import KINDS
from granulo.models.outliers import FLAG_SCORE
from granulo.models.preprocessing import Preprocessor, ScaledBatch
from granulo.models.settings import LearnerSettings
from granulo.models.state import Arrays
from granulo.models.store import GranuleCounts


class Learner(Protocol):
    """An algorithm that keeps granules. No result may depend on where batches begin and end."""

    def open_columns(self, columns: Columns) -> None: ...

    def process(self, batch: ScaledBatch) -> Decisions:
        """Predict each event and then learn it, one after another."""

    def rules(self) -> list[Rule]: ...

    def counts(self) -> GranuleCounts: ...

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
    """A learner behind a preprocessor, so that it takes unscaled input and flags outliers."""

    def __init__(self, settings: LearnerSettings, learner: Learner) -> None:
        self.settings = settings
        self._learner = learner
        self._preprocessor = Preprocessor()

    def open_columns(self, columns: Columns) -> None:
        """Call this before the first batch that has these columns."""
        self._preprocessor.open_columns(columns)
        self._learner.open_columns(columns)

    def process(self, batch: Batch) -> Predictions:
        scaled, outlier_scores = self._preprocessor.inspect(batch)
        if self.settings.span:
            scaled.span.fill(self.settings.span)
        return Predictions(*self._learner.process(scaled), outlier_scores)

    def rules(self) -> list[Rule]:
        """The granules, strongest first."""
        return sorted(self._learner.rules(), key=lambda rule: -rule.strength)

    def counts(self) -> GranuleCounts:
        return self._learner.counts()

    def most_bytes(self, columns: int, classes: int) -> int:
        return sum(
            part.most_bytes(columns, classes) for part in (self._preprocessor, self._learner)
        )

    def state(self) -> Arrays:
        """Views of the live arrays: store or copy them before the next batch."""
        return self._preprocessor.state() | self._learner.state()

    def restore(self, arrays: Arrays) -> None:
        self._preprocessor.restore(arrays)
        self._learner.restore(arrays)


def create_model(kind: str, settings: Mapping[str, Any] | None = None) -> Model:
    """A new model, with the given settings in place of its defaults."""
    validated = KINDS[kind].settings.model_validate(settings or {})
    return Model(validated, resolve_name(KINDS[kind].learner)(validated))
