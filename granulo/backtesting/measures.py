"""A predictor's scores over any stretch of a backtest."""

import math
from functools import cached_property

import numpy as np

from granulo.backtesting.history import History
from granulo.models.arrays import Flags, Floats, Ints
from granulo.models.odds import bin_edges
from granulo.pipeline.scoring.probability_scores import ProbabilityCounts

BINS = 2048
RANKING = "average_precision", "auc"


def ranking_scores(others: Floats, own: Floats) -> dict[str, float | None]:
    """Of one class against the rest, from their events by bin, the least likely first."""
    if not (others.any() and own.any()):
        return dict.fromkeys(RANKING)
    binned, events = np.zeros((2, 2, len(own))), np.array([others.sum(), own.sum()], float)
    binned[1] = others, own
    scores = ProbabilityCounts(binned, events, np.array([events.sum(), 0])).scores(1)
    return {name: scores[name] for name in RANKING}


class Outcomes:
    """It holds the events with both a predictor's opinion and a label, oldest first.

    A stretch is given by positions among those. All scores but accuracy are for the focus class.
    """

    def __init__(self, history: History, predictor: str, focus: int) -> None:
        labels, answers = history.events["label"], history.answers(predictor)
        self.numbers: Ints = np.flatnonzero((labels > 0) & answers["has_opinion"])
        self._labels, self._guesses = labels[self.numbers], answers["guess"][self.numbers]
        self._history, self._predictor, self._focus = history, predictor, focus + 1
        self._is_focus = self._labels == self._focus

    def telling(self, measure: str) -> Ints:
        """The positions of the events that a measure's reliability depends on."""
        return np.flatnonzero(self._guesses if measure == "accuracy" else self._is_focus)

    def score(self, measure: str, start: int, end: int) -> float:
        """Give NaN if the stretch lacks the events for it."""
        if measure == "accuracy":
            right, answered = self._answers
            return _ratio(right[end] - right[start], answered[end] - answered[start])
        if measure in RANKING:
            counts = np.bincount(self._bins[start:end], minlength=3 * BINS).reshape(3, BINS)
            score = ranking_scores(counts[0], counts[1])[measure]
            return math.nan if score is None else score
        hits, flagged, actual = (sums[end] - sums[start] for sums in self._decisions)
        whole = {"precision": flagged, "recall": actual, "f1": (flagged + actual) / 2}
        return _ratio(hits, whole[measure])

    @cached_property
    def _answers(self) -> tuple[Ints, Ints]:
        return _running(self._labels == self._guesses), _running(self._guesses > 0)

    @cached_property
    def _decisions(self) -> list[Ints]:
        is_flagged = self._guesses == self._focus
        return list(map(_running, (is_flagged & self._is_focus, is_flagged, self._is_focus)))

    @cached_property
    def _bins(self) -> Ints:
        """In three runs: of other classes, of the focus, and of events with no probability."""
        chances = self._history.chances(self._predictor, self._focus)[self.numbers]
        bins: Ints = bin_edges(BINS)[1:-1].searchsorted(chances, "right")
        bins += BINS * np.where(np.isnan(chances), 2, self._is_focus)
        return bins


def _running(flags: Flags) -> Ints:
    return np.concatenate([[0], flags.cumsum()])


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
