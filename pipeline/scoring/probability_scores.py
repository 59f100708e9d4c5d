"""How good a model's probabilities are, from counts of its events by class and probability.

The counts take the same room however long the stream is. Probabilities in one bin count as tied.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arithmetic import log
from granulo.models.arrays import NONE, Floats, Ints, Records
from granulo.models.odds import LEAST_PROBABILITY, odds_bin
from granulo.models.runtime.kernel import brief_entry, kernel
from granulo.models.state import padded

RECENT_MEMORY = 10_000.0  # labels
LEAST_RARE, MOST_STRETCH = 100, 100  # a memory stretches until it holds as many rare events


class ProbabilityCounts(NamedTuple):
    # By class: the other classes' events, and then its own, by the bin of its probability.
    # Those of which it was not among the likeliest classes are left out.
    binned: Floats
    events: Floats  # by class
    sums: Floats  # of the events, and of their log losses

    @classmethod
    def empty(cls, bins: int) -> "ProbabilityCounts":
        return cls(np.zeros((0, 2, bins)), np.zeros(0), np.zeros(2))

    def with_classes(self, classes: int) -> "ProbabilityCounts":
        if classes <= len(self.events):
            return self
        return ProbabilityCounts(
            padded(self.binned, classes), padded(self.events, classes), self.sums
        )

    def coarser(self, bins: int) -> "ProbabilityCounts":
        classes, sides, before = self.binned.shape
        if before <= bins:
            return self
        return self._replace(binned=self.binned.reshape(classes, sides, bins, -1).sum(axis=3))

    def focus(self, chosen: int) -> int:
        """The chosen class if it has been scored, or else the rarest; of equals, the latest."""
        present = self._present()[::-1]
        return chosen if chosen in present else int(present[self.events[present].argmin()])

    def positive(self, chosen: int = NONE) -> int:
        """The class that the scores are for, or NONE unless there are two."""
        return self.focus(chosen) if len(self._present()) == 2 else NONE

    def likeliest_first(self, labels: Ints | int) -> tuple[Floats, Floats]:
        """By bin, the other classes' events and the class's own."""
        others, own = np.moveaxis(self.binned[labels, :, ::-1], -2, 0).copy()
        own[..., -1] += self.events[labels] - own.sum(axis=-1)
        others[..., -1] += self.sums[0] - self.events[labels] - others.sum(axis=-1)
        return others, own

    def scores(self, chosen: int = NONE) -> dict[str, float | None]:
        """With more than two classes, each is scored against the rest, and the mean is taken."""
        labels, loss = self._scored_classes(chosen), self._mean(self.sums[1])
        if len(labels) == 0:
            return {"auc": None, "average_precision": None, "log_loss": loss}
        others, own = self.likeliest_first(labels)
        caught, chosen_so_far = own.cumsum(axis=1), (own + others).cumsum(axis=1)
        auc = (others * (caught - own / 2)).sum(axis=1) / (caught[:, -1] * others.sum(axis=1))
        precision = (own * caught / np.maximum(chosen_so_far, 1e-9)).sum(axis=1) / caught[:, -1]
        return {
            "auc": float(auc.mean()),
            "average_precision": float(precision.mean()),
            "log_loss": loss,
        }

    def chance_scores(self, chosen: int = NONE) -> dict[str, float | None]:
        """Those of always giving the classes' shares, on the same events."""
        labels, events = self._scored_classes(chosen), self.events[self.events > 0]
        return {
            "auc": 0.5 if len(labels) else None,
            "average_precision": self._mean(self.events[labels].mean()) if len(labels) else None,
            "log_loss": self._mean((events * np.log(self.sums[0] / events)).sum()),
        }

    def auc_error(self, chosen: int = NONE) -> float | None:
        """The standard error of a guesser's AUC. A good model's is smaller."""
        own = self.events[self._scored_classes(chosen)]
        variances = (self.sums[0] + 1) / (12 * own * (self.sums[0] - own))
        return float(np.sqrt(variances.sum()) / len(own)) if len(own) else None

    def _present(self) -> Ints:
        """A class that has faded below one event, as a mistyped label does, no longer counts."""
        return np.flatnonzero(self.events >= 1)

    def _scored_classes(self, chosen: int) -> Ints:
        present = self._present()
        return present if len(present) > 2 else present[present == self.positive(chosen)]

    def _mean(self, total: float) -> float | None:
        return float(total / self.sums[0]) if self.sums[0] else None


@brief_entry
def count_forecasts(
    counts: ProbabilityCounts,
    ranks: Records,
    labels: Ints,
    replaced: Ints,
    places: Ints,
    memory: float,
) -> None:
    """`places` has each class's position in the counts, which are halved when they are full."""
    for row, label in enumerate(labels):
        if label < 0 or ranks[row, 0].label == NONE or np.isnan(ranks[row, 0].probability):
            continue
        if replaced[row] != NONE:
            weight = _weight_left(counts, ranks[row], replaced[row], places)
            _count(counts, ranks[row], replaced[row], places, -weight)
        _count(counts, ranks[row], label, places, 1.0)
        if counts.sums[0] >= memory and is_full(counts.events, memory):
            halve(counts.binned.reshape(counts.binned.size))
            halve(counts.events)
            halve(counts.sums)


@kernel
def is_full(events_by_class: Floats, memory: float) -> bool:
    """Scores from a handful of rare events would be noise, however many others there were."""
    total = commonest = 0.0
    for events in events_by_class:
        total, commonest = total + events, max(commonest, events)
    return total >= memory and (total - commonest >= LEAST_RARE or total >= MOST_STRETCH * memory)


@kernel
def _weight_left(counts: ProbabilityCounts, ranks: Records, label: int, places: Ints) -> float:
    """Of an event that was counted, and may have been halved since."""
    weight = min(counts.events[places[label]], 1.0)
    for rank in ranks:
        if rank.label != NONE:
            found = odds_bin(rank.probability, counts.binned.shape[2])
            weight = min(counts.binned[places[rank.label], int(rank.label == label), found], weight)
    return float(weight)


@kernel
def _count(
    counts: ProbabilityCounts, ranks: Records, label: int, places: Ints, weight: float
) -> None:
    unranked, chance = 1.0, -1.0
    for rank in ranks:
        if rank.label != NONE:
            found = odds_bin(rank.probability, counts.binned.shape[2])
            counts.binned[places[rank.label], int(rank.label == label), found] += weight
            unranked -= rank.probability
            chance = rank.probability if rank.label == label else chance
    if chance < 0 and ranks[0].probability == 1:
        chance = 1 / (counts.sums[0] + 2)  # what the confidence in the only class left over
    elif chance < 0:
        chance = unranked / max(len(places) - len(ranks), 1)
    counts.events[places[label]] += weight
    counts.sums[0] += weight
    counts.sums[1] = max(counts.sums[1] - weight * log(max(chance, LEAST_PROBABILITY)), 0.0)


@kernel
def halve(counts: Floats) -> None:
    for i, count in enumerate(counts):
        counts[i] = count / 2
