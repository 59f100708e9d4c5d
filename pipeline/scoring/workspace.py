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
from granulo.models.outliers.detector import CAUSE, MOST_CAUSES, Outliers
from granulo.models.outliers.normality import ClassScores
from granulo.models.preprocessing import ScaledBatch
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.features.derived import RowContext
from granulo.pipeline.labels.answers import AnswerShape
from granulo.pipeline.scoring.gathering import Sheet, gather
from granulo.pipeline.scoring.published import blank_published
from granulo.pipeline.settings import BASELINES

MOST_KEPT, MOST_KEPT_ROWS, MOST_KEPT_CELLS = 256, 128, 2**11
ALIGNMENT = 8
BY_PREDICTOR = "guesses", "confidences", "ranks"
BY_MODEL = "granules", "reasons"

Array = NDArray[Any]


class Size(NamedTuple):
    """Of a stream."""

    columns: int
    classes: int
    forecasters: tuple[int, ...]  # their positions among the models
    answers: AnswerShape
    scores_incumbent: bool


Place = tuple[tuple[int, ...], np.dtype[Any], int]  # an array's shape, type and start in a block


class Blank(NamedTuple):
    """It holds one row of an array as a batch starts, for each predictor if it is by those."""

    before: tuple[int, ...]  # these two are its shape, on either side of the rows
    after: tuple[int, ...]
    dtype: np.dtype[Any]
    contents: list[bytes]

    @classmethod
    def of(cls, array: Array, axis: int) -> "Blank":
        contents = [own.tobytes() for own in (array if axis else [array])]
        return cls(array.shape[:axis], array.shape[axis + 1 :], array.dtype, contents)


class Workspace:
    """What must start blank is in one block, so that one copy clears it and another keeps it."""

    def __init__(self, rows: int, size: Size, is_kept: bool) -> None:
        columns, classes, forecasters, shape, is_scored = size
        self.classes, self.class_numbers = classes, np.arange(classes)
        own = self._make_block(rows, _blanks(ranks_for(classes), shape, is_scored))
        self._blank = bytes(self._block) if is_kept else None
        # These have a row for each model, then any incumbent's, and then the baselines' guesses.
        self.guesses, self.confidences, self.ranks = (own[name] for name in BY_PREDICTOR)
        self.baselines = self.guesses[-len(BASELINES) :]
        self.incumbent = self.ranks[-1] if is_scored else no_ranks(rows, shape.incumbent)
        # `sent` keeps the codes of categories, and has the derived columns missing unless watched.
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
        self.context = RowContext._make([*map(own.__getitem__, RowContext._fields[:-1]), self.sent])
        self.by_classes = ClassScores(*map(own.__getitem__, ClassScores._fields))
        self.decisions = list(map(Decisions, self.guesses, own["granules"], self.confidences))
        given = (
            sheet.origin,
            sheet.numbers,
            sheet.is_empty,
            sheet.is_unknown,
            sheet.abstains,
            self.incumbent,
        )
        self.forecasts = list(map(partial(Forecasts, *given), self.ranks, own["reasons"]))
        self.outliers = Outliers.into(own["outlier_score"], own["causes"], columns)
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

    def _make_block(self, rows: int, blanks: dict[str, Blank]) -> dict[str, Array]:
        self.places: dict[str, Place] = {}
        parts, size = [], 0
        for name, (before, after, dtype, contents) in blanks.items():
            self.places[name] = (*before, rows, *after), dtype, size
            for content in contents:
                parts.append(content * rows)
                size += len(content) * rows
            parts.append(bytes(-size % ALIGNMENT))
            size += -size % ALIGNMENT
        self._block = block = bytearray().join(parts)
        return {name: np.ndarray(*at[:2], block, at[2]) for name, at in self.places.items()}


@lru_cache(MOST_KEPT)
def _blanks(ranks: int, shape: AnswerShape, scores_incumbent: bool) -> dict[str, Blank]:
    models, predictors = shape.models, shape.models + scores_incumbent
    none, guesses = np.full(1, NONE), np.full((predictors + len(BASELINES), 1), NONE)
    guesses[models:predictors] = ABSENT
    flags = (
        "is_repeat",
        "counts",
        "is_preview",
        "is_uncounted",
        "is_empty",
        "is_unknown",
        "abstains",
    )
    arrays = {
        **dict.fromkeys(("labels", "replaced", "taught", "untaught", "origin"), none),
        **dict.fromkeys(("heard", "unheard", "sent_at", "source"), none),
        **dict.fromkeys(("positions", "events", "now", "numbers"), np.zeros(1, np.int64)),
        **dict.fromkeys(flags, np.zeros(1, np.bool_)),
        **dict.fromkeys(("times", "outlier_score"), np.zeros(1)),
        "derived": np.zeros((1, shape.derived), np.float32),
        **ClassScores.blank(1)._asdict(),
        "guesses": guesses,
        "confidences": np.full((predictors, 1), np.nan),
        "ranks": no_ranks(predictors, ranks)[:, None],
        "granules": np.full((models, 1), NONE),
        "reasons": filled(models, MOST_REASONS, NO_REASON)[:, None],
        "causes": np.zeros((1, MOST_CAUSES), CAUSE),
        "published": blank_published(1, ranks),
    }
    return {name: Blank.of(own, name in BY_PREDICTOR + BY_MODEL) for name, own in arrays.items()}


def workspace_for(rows: int, size: Size) -> Workspace:
    """It holds until this thread's next call."""
    is_small = rows <= MOST_KEPT_ROWS and rows * size.columns <= MOST_KEPT_CELLS
    return _kept(threading.get_ident(), rows, size) if is_small else Workspace(rows, size, False)


@lru_cache(MOST_KEPT)
def _kept(_thread: int, rows: int, size: Size) -> Workspace:
    return Workspace(rows, size, True)
