"""What a stream's models and alarms made of a batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Flags, Floats, Ints, Records
from granulo.models.drift.monitor import Breakage, Drift
from granulo.pipeline.scoring.workspace import Workspace


class BatchResult:
    """It holds the workspace's block. Most of its arrays are never asked for."""

    __slots__ = ("_block", "_places", "_ranked", "breakages", "drifts", "outliers", "predictions")

    def __init__(
        self,
        work: Workspace,
        ranked: dict[str, int],
        predictions: int,
        outliers: int,
        drifts: list[Drift],
        breakages: list[Breakage],
    ) -> None:
        self._block, self._places, self._ranked = work.final_block(), work.places, ranked
        self.predictions = predictions  # one for each new event
        self.outliers, self.drifts, self.breakages = outliers, drifts, breakages

    @property
    def has_alarms(self) -> bool:
        return bool(self.outliers or self.drifts or self.breakages)

    @property
    def positions(self) -> Ints:
        """Of the record that brought each row, or that ended its event's wait."""
        return self._array("positions")

    @property
    def numbers(self) -> Ints:
        """Of each row's event in its stream, from 1."""
        return self._array("events")

    @property
    def times(self) -> Floats:
        """NaN for a repeat, and for an event that has none."""
        return self._array("times")

    @property
    def labels(self) -> Ints:
        return self._array("labels")

    @property
    def replaced(self) -> Ints:
        """The label that each row's corrects, or NONE."""
        return self._array("replaced")

    @property
    def is_repeat(self) -> Flags:
        """The row is an earlier event, now with its label."""
        return self._array("is_repeat")

    @property
    def is_empty(self) -> Flags:
        """The row has a value for none of the stream's features."""
        return self._array("is_empty")

    @property
    def guesses(self) -> Ints:
        """A row for each predictor, as they were scored."""
        return self._array("guesses")

    @property
    def confidences(self) -> Floats:
        """Of those guesses, but for the baselines'."""
        return self._array("confidences")

    @property
    def ranks(self) -> dict[str, Records]:
        """Of each predictor that gives probabilities."""
        return {name: self._array("ranks")[row] for name, row in self._ranked.items()}

    @property
    def outlier_score(self) -> Floats:
        return self._array("outlier_score")

    @property
    def causes(self) -> Records:
        return self._array("causes")

    @property
    def published(self) -> Floats:
        """As in `published.py`."""
        return self._array("published")

    def _array(self, name: str) -> NDArray[Any]:
        shape, dtype, start = self._places[name]
        return np.ndarray(shape, dtype, self._block, start)
