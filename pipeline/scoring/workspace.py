"""The arrays that a batch is worked in.

Making them takes as long as a dozen events do. So the small ones are kept, and serve every stream
whose batch has the same shape.
"""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import ABSENT, NONE, Batch, Decisions, Ints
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
from granulo.pipeline.features.derived import RowContext
from granulo.pipeline.features.rows import Row, Spread, spread
from granulo.pipeline.labels.answers import AnswerShape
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


class Place(NamedTuple):
    """Of an array within a block of bytes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int

    def view(self, block: bytearray) -> Array:
        return np.ndarray(self.shape, self.dtype, block, self.start)


class Answers(NamedTuple):
    """What waits with each row's event. A pair is an array by row, and its copy in `packed`."""

    packed: Array
    for_models: list[tuple[Array, Array]]  # kernels copy these from a row to its repeat
    for_scores: list[tuple[Array, Array]]


class Workspace:
    """What must start blank is in one block, so that one copy clears it and another keeps it."""

    def __init__(self, rows: int, size: Size) -> None:
        columns, classes, forecasters, shape = size
        self.classes, self.shape = classes, shape
        self.class_numbers: Ints = np.arange(classes)
        outliers = Outliers.blank(rows, columns)
        own = self._make_block(_blanks(rows, ranks_for(classes), shape, outliers))

        self.labels, self.replaced, self.times = own["labels"], own["replaced"], own["times"]
        self.origin, self.is_repeat = own["origin"], own["is_repeat"]
        self.numbers = own["numbers"]
        self.values, self.derived = Spread.blank(rows, columns), own["derived"]
        low, high, is_empty, _ = self.values
        taught = own["taught"], classes, own["taught_replaced"]  # the models may get fewer labels
        self.batch = Batch(low, high, *taught)
        # One array for both ends spares the models some work.
        self.scaled = ScaledBatch(low, low, low, np.empty_like(low), *taught)
        self.has_intervals = False
        self.sent = np.empty_like(low)  # with codes, and the derived columns missing
        self.now = np.empty(rows, np.int64)
        self.context = RowContext(self.times, self.origin, self.now, self.derived, self.sent)
        self.by_classes = ClassScores(*map(own.__getitem__, ClassScores._fields))

        # These have a row for each model, then any incumbent's, and then the baselines' guesses.
        self.guesses, self.confidences, self.ranks = (own[name] for name in BY_PREDICTOR)
        self.baselines = self.guesses[-len(BASELINES) :]
        self.incumbent = self.ranks[-1] if shape.incumbent else no_ranks(rows, 0)
        self.decisions = list(map(Decisions, self.guesses, own["granules"], self.confidences))
        self.forecasts = [
            Forecasts(self.origin, self.numbers, is_empty, self.incumbent, ranks, reasons)
            for ranks, reasons in zip(self.ranks, own["reasons"], strict=False)
        ]
        self.answers = self._pair_up(own["answers"], forecasters)
        self.outliers = outliers._replace(score=own["outlier_score"], causes=own["causes"])
        self.watched = Rows(self.sent, low, self.labels, self.is_repeat, self.guesses, self.ranks)
        self.published = own["published"]

    def load(self, rows: list[Row], columns: Ints) -> None:
        """Start a batch."""
        self.block[:] = self._blank
        self.has_intervals = spread(rows, columns, self.values)

    def for_models(self) -> ScaledBatch:
        """Call this once the derived columns are in."""
        if not self.has_intervals:
            return self.scaled
        low, high = self.values.low, self.values.high
        return self.scaled._replace(high=high, middle=(low + high) / 2)

    def _pair_up(self, answers: Array, forecasters: tuple[int, ...]) -> Answers:
        models, guesses = self.shape.models, answers["guesses"]
        ranks = (self.ranks[row].view(np.uint8) for row in forecasters)
        for_models = [
            (self.derived, answers["derived"]),
            *zip(ranks, answers["ranks"].swapaxes(0, 1), strict=True),
        ]
        for_scores = [
            (self.guesses[:models].T, guesses[:, :models]),
            (self.baselines.T, guesses[:, models:]),
            (self.confidences[:models].T, answers["probabilities"]),
            (self.incumbent.view(np.uint8), answers["incumbent"]),
        ]
        used = ([pair for pair in pairs if pair[0].size] for pairs in (for_models, for_scores))
        return Answers(answers.view(f"V{answers.itemsize}"), *used)

    def _make_block(self, blanks: dict[str, Array]) -> dict[str, Array]:
        self.places: dict[str, Place] = {}
        self.block = bytearray()
        for name, blank in blanks.items():
            self.places[name] = Place(blank.shape, blank.dtype, len(self.block))
            self.block += blank.tobytes() + bytes(-blank.nbytes % ALIGNMENT)
        self._blank = bytes(self.block)
        return {name: place.view(self.block) for name, place in self.places.items()}


def _blanks(rows: int, ranks: int, shape: AnswerShape, outliers: Outliers) -> dict[str, Array]:
    models, predictors = shape.models, shape.models + bool(shape.incumbent)
    none, guesses = np.full(rows, NONE), np.full((predictors + len(BASELINES), rows), NONE)
    guesses[models:predictors] = ABSENT
    return {
        **dict.fromkeys(("labels", "replaced", "taught", "taught_replaced", "origin"), none),
        "numbers": np.zeros(rows, np.int64),
        "is_repeat": np.zeros(rows, np.bool_),
        "times": np.full(rows, np.nan),
        "derived": np.zeros((rows, shape.derived), np.float32),
        **ClassScores.blank(rows)._asdict(),
        "guesses": guesses,
        "confidences": np.full((predictors, rows), np.nan),
        "ranks": no_ranks(predictors * rows, ranks).reshape(predictors, rows, ranks),
        "granules": np.full((models, rows), NONE),
        "reasons": filled(models * rows, MOST_REASONS, NO_REASON).reshape(models, rows, -1),
        "answers": shape.blank(rows),
        "outlier_score": outliers.score,
        "causes": outliers.causes,
        "published": blank_published(rows, ranks),
    }


def workspace_for(rows: int, size: Size) -> Workspace:
    """It holds until this thread's next call."""
    is_small = rows <= MOST_KEPT_ROWS and rows * size.columns <= MOST_KEPT_CELLS
    return _kept(threading.get_ident(), rows, size) if is_small else Workspace(rows, size)


@lru_cache(MOST_KEPT)
def _kept(_thread: int, rows: int, size: Size) -> Workspace:
    return Workspace(rows, size)
