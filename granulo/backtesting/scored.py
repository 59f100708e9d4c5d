"""What a backtest keeps of its scored batches."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Flags, Floats, Ints, Records
from granulo.pipeline.scoring.batch import ScoredBatch


class Scored(NamedTuple):
    """Scored rows of any streams that have the same predictors and classes."""

    predictors: list[str]
    classes: list[str]
    events: int  # of the run, after the last row
    ranks: dict[str, Records]
    # By row, in their last dimension:
    numbers: Ints  # of the event that it is about, within the run
    times: Floats
    is_repeat: Flags
    labels: Ints
    replaced: Ints
    guesses: Ints
    confidences: Floats

    @classmethod
    def of(cls, batch: ScoredBatch, earlier_events: int) -> "Scored":
        """A stream's own numbers go on from a saved model's, and start again at a reset."""
        result, is_repeat = batch.result, batch.result.is_repeat
        events = earlier_events + result.predictions
        numbers = result.numbers + (events - batch.events)
        sent_at = batch.values.table.items["sent_at"][result.positions]
        times = np.where(np.isnan(result.times) & (sent_at > 0), sent_at / 1000, result.times)
        outcomes = result.labels, result.replaced, result.guesses, result.confidences
        shared = batch.names.predictors, batch.names.classes, events, result.ranks
        return cls(*shared, numbers, times, is_repeat, *outcomes)

    @classmethod
    def joined(cls, parts: list["Scored"]) -> "Scored":
        last = parts[-1]
        ranks = {name: np.concatenate([part.ranks[name] for part in parts]) for name in last.ranks}
        arrays = zip(*(part[4:] for part in parts), strict=True)
        return cls(*last[:3], ranks, *(np.concatenate(own, axis=-1) for own in arrays))

    @property
    def shape(self) -> object:
        """Those that are joined must have the same."""
        return self.predictors, self.classes, [(n, r.shape[1]) for n, r in self.ranks.items()]

    def with_labels(self, rows: Ints, names: list[str]) -> "Scored":
        classes, labels = {name: n for n, name in enumerate(self.classes)}, self.labels.copy()
        labels[rows] = [classes.setdefault(name, len(classes)) for name in names]
        return self._replace(classes=list(classes), labels=labels)
