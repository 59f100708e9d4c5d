"""The one interface that every model meets."""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

import numpy as np

from granulo.models.arrays import Batch, Columns, Decisions, Flags, Floats, Ints, MeasuredRule, Rule
from granulo.models.catalogue import KINDS
from granulo.models.ensemble.words.tokens import NO_TEXTS, Texts
from granulo.models.entities.scores import NO_SCORES, EarlierScores
from granulo.models.forecasts import Forecasts, Request
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.models.preprocessing import Preprocessor, ScaledBatch
from granulo.models.runtime.pinning import Pinned
from granulo.models.settings import LearnerSettings
from granulo.models.state import Arrays, StoredState
from granulo.models.store import GranuleCounts


class Learner(Protocol):
    """An algorithm that keeps granules. No result may depend on where batches begin and end."""

    def open_columns(self, columns: Columns) -> None:
        """Called before the first batch that has these columns."""

    def process(self, batch: ScaledBatch) -> Decisions:
        """Predict each event and then learn it, one after another."""

    def rules(self) -> list[Rule]: ...

    def counts(self) -> GranuleCounts: ...

    def boxes(self) -> list[list[Floats]]:
        """Views of what it holds in the user's units: sets of corners, each column by box."""
        return []

    def most_bytes(self, columns: int, classes: int) -> int:
        """The size of the state once the budget is used up."""

    def state(self) -> Arrays:
        """Views of the live arrays: store or copy them before the next batch."""

    def restore(self, stored: StoredState) -> None:
        """Called on a new learner, once its columns are open."""


class Forecaster(Learner, Protocol):
    """A learner that gives each class a probability, and keeps past events to learn from."""

    def forecast(
        self,
        batch: ScaledBatch,
        request: Request,
        forecasts: Forecasts,
        decisions: Decisions,
        scores: Pinned[EarlierScores] = NO_SCORES,
        texts: Pinned[Texts] = NO_TEXTS,
    ) -> None:
        """As `process`, into blank forecasts and decisions. `request` is a record."""

    def measured_rules(self) -> list[MeasuredRule]:
        """Short ones, measured on the past events. There are none until it has some of those."""

    def reliance(self) -> Floats:
        """How much each feature moves its predictions, at that feature's own column."""

    def used_columns(self) -> Flags:
        """Which it learns from. A candidate must have earned its place."""

    def forget_category(self, column: int, slot: int) -> None:
        """The slot passes to another category."""

    def forget_words(self, column: int, phrases: bytes | None = None) -> None:
        """What it has learned of these phrases' words in one text, or else of all its words."""

    def knows_phrase(self, column: int, phrase: int) -> bool:
        """Whether it has learned from the phrase with that `hash_of_phrase`."""
        return False

    def drop_events(
        self, column: int, match: Callable[[Floats], Flags], slots: list[int] | None
    ) -> int:
        """Drop and count the kept events with one of these `slots`, or else a matching number."""
        return 0

    def make_shareable(self, private: list[int]) -> None:
        """Forget all that it has learned from these columns, and round the numbers of the rest."""

    def set_horizon(self, horizon: int) -> None:
        """From now on, keep no more past events than this."""

    def history_bytes(self, horizon: int, classes: int) -> int:
        """What past events can add to `most_bytes`."""


def create_learner(kind: str, settings: LearnerSettings) -> Learner:
    learner: Learner = resolve_name(KINDS[kind].learner)(settings)
    return learner


class Predictions(NamedTuple):
    label: Ints
    granule: Ints
    probability: Floats
    outlier_score: Floats  # by the distance from the nearest class alone

    @property
    def outlier(self) -> Flags:
        return self.outlier_score > FLAG_SCORE


class Model:
    """One learner with a preprocessor of its own, for experiments on arrays of plain numbers."""

    def __init__(self, kind: str, columns: int, settings: Mapping[str, Any] | None = None) -> None:
        self.settings = KINDS[kind].settings.model_validate(settings or {})
        self.preprocessor = Preprocessor()
        self.learner = create_learner(kind, self.settings)
        if columns:
            self.open_columns(Columns.numbers(np.arange(columns)))

    def open_columns(self, columns: Columns) -> None:
        self.preprocessor.open_columns(columns)
        self.learner.open_columns(columns)

    def process(self, batch: Batch) -> Predictions:
        scaled, scores = self.preprocessor.process(batch)
        return Predictions(
            *self.learner.process(scaled.with_span(self.settings.span)), scores.score
        )
