"""A stream's outlier scores, with the features that are to blame for each flag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import first_most
from granulo.models.arrays import NONE, Flags, Floats, Records, Singles
from granulo.models.outliers import neighbours, ranks
from granulo.models.outliers.neighbours import GROUPS, POINTS, Sample
from granulo.models.outliers.normality import ClassScores
from granulo.models.outliers.ranks import BINS, FLAG_SCORE, Distances
from granulo.models.runtime.kernel import as_record, brief_entry, inlined
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, flatten

CAUSE = np.dtype([("column", "<i4"), ("median", "<f4")])
MOST_CAUSES = 3
LEAST_CAUSE_SHARE = 0.3  # of the first one's part of the distance
FIT_EVERY = 1024  # events; and at each doubling before that
MOST_BURST = 32  # flags
MOST_RANKED_SHARE = 0.004  # that is flagged by rank, however often the data moves
MOST_FAR_SHARE = 0.02  # with more far from their classes, those are out of date
UNTESTED_EVENTS = 2500  # for which classes pass for Gaussian without a test


@dataclass
class Counts:
    events: int = 0
    flagged: float = 0.0  # these two are what has come beyond its share, as in a leaky bucket
    far: float = 0.0


class Parts(NamedTuple):
    counts: Counts
    sample: Sample
    distances: Distances


class Watching(NamedTuple):
    parts: Parts
    is_category: Flags  # by column


class Outliers(NamedTuple):
    """What is found in a batch, and working space."""

    score: Floats  # these two by row
    causes: Records  # of a flagged one
    by_bin: Singles
    by_column: Floats

    @classmethod
    def into(cls, score: Floats, causes: Records, columns: int) -> "Outliers":
        return cls(score, causes, np.empty(max(BINS, 2 * POINTS), np.float32), np.empty(columns))


class OutlierDetector:
    def __init__(self) -> None:
        parts = Parts(as_record(Counts()), Sample.empty(), Distances.empty())
        self._watching = Pinned(Watching(parts, np.empty(0, np.bool_)))

    def open_columns(self, is_category: Flags) -> None:
        parts = self._watching.value.parts
        sample = parts.sample.with_features(len(is_category))
        self._watching = Pinned(Watching(parts._replace(sample=sample), is_category))

    def process(
        self,
        sent: Floats,
        is_repeat: Flags,
        by_classes: ClassScores,
        found: Outliers,
        is_ranked: bool,
        is_preview: Flags,
    ) -> None:
        """Fill in what is `found`. Unless ranked, a row's score is the classes'."""
        _score(self._watching, sent, is_repeat, by_classes, found, is_ranked, is_preview)

    def sampled(self, column: int) -> Singles:
        """Return the different values in its sample. A category's is its code."""
        points = self._watching.value.parts.sample.points[column]
        return np.unique(points[~np.isnan(points)])

    def erase(self, column: int, match: Callable[[Singles], Flags]) -> int:
        """Drop and count the sampled events whose value passes `match`."""
        points, median, *_ = self._watching.value.parts.sample
        points[:, (goes := match(points[column]))] = np.nan
        median[column] *= not match(median[column : column + 1]).item()
        return int(goes.sum())

    @staticmethod
    def most_bytes(columns: int) -> int:
        return 4 * (columns * (POINTS + 3) + BINS)

    def state(self) -> Arrays:
        parts = self._watching.value.parts._asdict().items()
        return {k: v for name, part in parts for k, v in flatten(name, part).items()}

    def restore(self, stored: StoredState) -> None:
        likes = self._watching.value.parts._asdict().items()
        parts = Parts(*(stored.load(name, like, latest=range(BINS)) for name, like in likes))
        reaching = parts.distances.reaching
        is_ordered = (np.diff(reaching) <= 0).all() and reaching[-1] == 0 and reaching[0] < np.inf
        stored.require(is_ordered, "distances", "is out of order")
        self._watching = Pinned(self._watching.value._replace(parts=parts))


@brief_entry
def _score(
    watching: Pinned[Watching],
    sent: Floats,
    is_repeat: Flags,
    by_classes: ClassScores,
    found: Outliers,
    is_ranked: bool,
    is_preview: Flags,
) -> None:
    (counts, sample, distances), is_category = watching.value
    scores, causes, work, shares = found
    for row in range(len(sent)):
        if is_repeat[row]:
            continue
        events, values, buckets = counts.events, sent[row], (counts.flagged, counts.far)
        distance = neighbours.distance_to(sample, events, values, work)
        distance = distance if events >= GROUPS else 0.0
        by_rank = ranks.score_of(distances, distance)
        score = max(_within_share(counts, by_rank), _if_trusted(counts, by_classes, row))
        scores[row] = score if is_ranked else by_classes.score[row]
        if scores[row] > FLAG_SCORE:
            neighbours.credit_features(sample, values, work, shares)
            _note_causes(sample, shares, causes[row])
        if is_preview[row]:
            counts.flagged, counts.far = buckets
            continue
        ranks.count_distance(distances, events, distance, work)
        neighbours.offer(sample, events, values, by_rank / FLAG_SCORE)
        counts.events += 1
        is_due = counts.events & events == 0 or counts.events % FIT_EVERY == 0
        if is_due and neighbours.fit_scales(sample, is_category, values, work):
            ranks.forget(distances)  # they lack a feature, so new ones would all seem far


@inlined
def _within_share(counts: Counts, score: float) -> float:
    counts.flagged = max(counts.flagged - MOST_RANKED_SHARE, 0.0)
    if score <= FLAG_SCORE or counts.flagged > MOST_BURST - 1:
        return min(score, FLAG_SCORE)
    counts.flagged += 1
    return score


@inlined
def _if_trusted(counts: Counts, by_classes: ClassScores, row: int) -> float:
    """The classes follow only what is learned, and labels may be late or may have stopped."""
    is_far = by_classes.score[row] > FLAG_SCORE
    counts.far = min(max(counts.far - MOST_FAR_SHARE, 0.0) + is_far, 1.5 * MOST_BURST)
    is_known = by_classes.is_tested[row] or counts.events < UNTESTED_EVENTS
    is_trusted = by_classes.is_gaussian[row] and is_known and counts.far <= MOST_BURST
    return float(by_classes.score[row]) if is_trusted else 0.0


@inlined
def _note_causes(sample: Sample, shares: Floats, causes: Records) -> None:
    least = 0.0
    for rank in range(MOST_CAUSES):
        causes[rank].column, column = NONE, first_most(shares, len(shares))
        if len(shares) and shares[column] > least:
            causes[rank].column, causes[rank].median = column, sample.median[column]
            least, shares[column] = max(least, LEAST_CAUSE_SHARE * shares[column]), 0.0
