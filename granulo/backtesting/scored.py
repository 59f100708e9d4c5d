"""What a backtest keeps of its scored batches."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Flags, Floats, Ints, Records
from granulo.pipeline.scoring.batch import ScoredBatch


class Scored(NamedTuple):
    """Scored rows of any streams that have the same predictors and classes."""

    predictors: list[str]
    classes: list[str]
    ranks: dict[str, Records]
    # By row, in their last dimension:
    now: Ints  # how many events the run had had by then. It is 0 where the label was hidden
    numbers: Ints  # of the event that it is about, within the run, or 0 if it came before
    times: Floats
    is_repeat: Flags
    labels: Ints
    replaced: Ints
    guesses: Ints
    confidences: Floats

    @classmethod
    def of(cls, batch: ScoredBatch, now: Ints, numbers: Ints) -> "Scored":
        result, names = batch.result, batch.names
        sent_at = batch.values.table.items["sent_at"][result.positions]
        times = np.where(np.isnan(result.times) & (sent_at > 0), sent_at / 1000, result.times)
        outcomes = result.labels, result.replaced, result.guesses, result.confidences
        rows = now, numbers, times, result.is_repeat
        return cls(names.predictors, names.classes, result.ranks, *rows, *outcomes)

    @classmethod
    def joined(cls, parts: list["Scored"]) -> "Scored":
        last = parts[-1]
        ranks = {name: np.concatenate([part.ranks[name] for part in parts]) for name in last.ranks}
        arrays = zip(*(part[3:] for part in parts), strict=True)
        return cls(*last[:2], ranks, *(np.concatenate(own, axis=-1) for own in arrays))

    @property
    def shape(self) -> Hashable:
        """Those that are joined must have the same."""
        widths = (ranks.shape[1] for ranks in self.ranks.values())
        return tuple(self.predictors), tuple(self.classes), *self.ranks, *widths

    def has_opinion(self, row: int) -> Flags:
        """Where that predictor gave a class or probabilities.

        Probabilities come alone while the likeliest class has no name yet. Such an event is
        unanswered, but it would still count as not flagged.
        """
        ranks = self.ranks.get(self.predictors[row])
        has_guess: Flags = self.guesses[row] >= 0
        return has_guess if ranks is None else has_guess | (ranks["label"][:, 0] >= 0)

    def with_hidden_labels(self, rows: Ints, names: list[str]) -> "Scored":
        classes = {name: n for n, name in enumerate(self.classes)}
        labels, now = self.labels.copy(), self.now.copy()
        labels[rows], now[rows] = [classes.setdefault(name, len(classes)) for name in names], 0
        return self._replace(classes=list(classes), labels=labels, now=now)
