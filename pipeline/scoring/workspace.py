"""The arrays that a batch is worked in.

Making them takes as long as a dozen events do. So the small ones are kept, and serve every stream
whose batch has the same shape.
"""

import threading
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import ABSENT, NONE, Batch, Decisions
from granulo.models.drift.monitor import Rows
from granulo.models.forecasts import (
    MOST_REASONS,
    NO_REASON,
    Forecasts,
    filled,
    no_ranks,
    ranks_for,
)
from granulo.models.outliers.detector import Outliers
from granulo.models.outliers.normality import ClassScores
from granulo.models.preprocessing import ScaledBatch
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.features.derived import RowContext
from granulo.pipeline.labels.answers import AnswerShape
from granulo.pipeline.scoring.gathering import Sheet, gather
from granulo.pipeline.scoring.published import blank_published
from granulo.pipeline.settings import BASELINES

MOST_KEPT, MOST_KEPT_ROWS, MOST_KEPT_CELLS = 256, 64, 2**11
ALIGNMENT = 8
BY_PREDICTOR = "guesses", "confidences", "ranks"

Array = NDArray[Any]


class Size(NamedTuple):
    """Of a stream."""

    columns: int
    classes: int
    forecasters: tuple[int, ...]  # their positions among the models
    answers: AnswerShape
    scores_incumbent: bool


class Place(NamedTuple):
    """Of an array within a block of bytes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int


class Workspace:
    """What must start blank is in one block, so that one copy clears it and another keeps it."""

    def __init__(self, rows: int, size: Size, is_kept: bool) -> None:
        columns, classes, forecasters, shape, is_scored = size
        self.classes, self.class_numbers = classes, np.arange(classes)
        outliers = Outliers.blank(rows, columns)
        own = self._make_block(_blanks(rows, size, outliers))
        self._blank = bytes(self._block) if is_kept else None
        # These have a row for each model, then any incumbent's, and then the baselines' guesses.
        self.guesses, self.confidences, self.ranks = (own[name] for name in BY_PREDICTOR)
        self.baselines = self.guesses[-len(BASELINES) :]
        self.incumbent = self.ranks[-1] if is_scored else no_ranks(rows, shape.incumbent)
        # `sent` keeps the codes of categories, and has the derived columns missing.
        low, high, span, self.sent = np.empty((4, rows, columns))
        own |= {"low": low, "high": high, "incumbent": self.incumbent}
        own |= {
            "forecasters": np.array(forecasters, np.int64),
            "new_rows": np.empty(rows, np.int64),
        }
        self.sheet = sheet = Sheet(*map(own.__getitem__, Sheet._fields))
        self.pinned = Pinned(sheet)
        taught = sheet.taught, classes, sheet.untaught
        self.batch = Batch(low, high, *taught)
        # One array for both ends spares the models some work.
        self.scaled, self.has_intervals = ScaledBatch(low, low, low, span, *taught), False
        self.context = RowContext(sheet.times, sheet.origin, sheet.now, sheet.derived, self.sent)
        self.by_classes = ClassScores(*map(own.__getitem__, ClassScores._fields))
        self.decisions = list(map(Decisions, self.guesses, own["granules"], self.confidences))
        given = sheet.origin, sheet.numbers, sheet.is_empty, sheet.abstains, self.incumbent
        self.forecasts = list(map(partial(Forecasts, *given), self.ranks, own["reasons"]))
        self.outliers = outliers._replace(score=own["outlier_score"], causes=own["causes"])
        self.watched = Rows(
            self.sent, low, sheet.labels, sheet.is_uncounted, self.guesses, self.ranks
        )
        self.published = own["published"]

    def gather(self, stream: Pinned[Any]) -> None:
        """Start a batch, with the rows that a stream has taken."""
        if self._blank:
            self._block[:] = self._blank
        self.has_intervals = gather(stream, self.pinned)

    def for_models(self) -> ScaledBatch:
        """Call this once the derived columns are in."""
        if not self.has_intervals:
            return self.scaled
        low, high = self.sheet.low, self.sheet.high
        return self.scaled._replace(high=high, middle=(low + high) / 2)

    def final_block(self) -> bytearray:
        """Returns one that no later batch will change."""
        return self._block.copy() if self._blank else self._block

    def _make_block(self, blanks: dict[str, Array]) -> dict[str, Array]:
        self.places: dict[str, Place] = {}
        parts, size = list[Any](), 0
        for name, blank in blanks.items():
            self.places[name], gap = (
                Place(blank.shape, blank.dtype, size),
                -blank.nbytes % ALIGNMENT,
            )
            parts += blank.reshape(-1).view(np.uint8), bytes(gap)
            size += blank.nbytes + gap
        self._block = bytearray().join(parts)
        return {n: np.ndarray(*at[:2], self._block, at.start) for n, at in self.places.items()}


def _blanks(rows: int, size: Size, outliers: Outliers) -> dict[str, Array]:
    models, ranks = size.answers.models, ranks_for(size.classes)
    predictors = models + size.scores_incumbent
    none, guesses = np.full(rows, NONE), np.full((predictors + len(BASELINES), rows), NONE)
    guesses[models:predictors] = ABSENT
    flags = "is_repeat", "is_preview", "is_uncounted", "is_empty", "abstains"
    return {
        **dict.fromkeys(("labels", "replaced", "taught", "untaught", "origin"), none),
        **dict.fromkeys(("positions", "events", "now", "numbers"), np.zeros(rows, np.int64)),
        **dict.fromkeys(flags, np.zeros(rows, np.bool_)),
        "times": np.zeros(rows),
        "derived": np.zeros((rows, size.answers.derived), np.float32),
        **ClassScores.blank(rows)._asdict(),
        "guesses": guesses,
        "confidences": np.full((predictors, rows), np.nan),
        "ranks": no_ranks(predictors * rows, ranks).reshape(predictors, rows, ranks),
        "granules": np.full((models, rows), NONE),
        "reasons": filled(models * rows, MOST_REASONS, NO_REASON).reshape(models, rows, -1),
        "outlier_score": outliers.score,
        "causes": outliers.causes,
        "published": blank_published(rows, ranks),
    }


def workspace_for(rows: int, size: Size) -> Workspace:
    """It holds until this thread's next call."""
    is_small = rows <= MOST_KEPT_ROWS and rows * size.columns <= MOST_KEPT_CELLS
    return _kept(threading.get_ident(), rows, size) if is_small else Workspace(rows, size, False)


@lru_cache(MOST_KEPT)
def _kept(_thread: int, rows: int, size: Size) -> Workspace:
    return Workspace(rows, size, True)
