"""What a stream's models and alarms made of a batch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Flags, Floats, Ints, Records, Singles
from granulo.models.drift.monitor import Breakage, Drift
from granulo.pipeline.scoring.workspace import Workspace


def _in_block(name: str) -> Any:
    return property(lambda result: result.array(name))


class BatchResult:
    """It holds the workspace's block. Most of its arrays are never asked for."""

    __slots__ = (
        "_block",
        "_places",
        "_ranked",
        "breakages",
        "drifts",
        "outliers",
        "predictions",
        "rows",
    )

    # These are by row.
    positions: Ints = _in_block("positions")  # of the record that brought it, or ended its wait
    numbers: Ints = _in_block("events")  # of its event in its stream, from 1
    times: Floats = _in_block("times")  # NaN for a repeat, and for an event that has none
    labels: Ints = _in_block("labels")
    replaced: Ints = _in_block("replaced")  # the label that its own corrects, or NONE
    is_repeat: Flags = _in_block("is_repeat")  # it is an earlier event, now with its label
    is_empty: Flags = _in_block("is_empty")  # it has a value for none of the stream's features
    derived: Singles = _in_block("derived")
    outlier_score: Floats = _in_block("outlier_score")
    causes: Records = _in_block("causes")
    # These are by predictor first.
    guesses: Ints = _in_block("guesses")  # as they were scored
    confidences: Floats = _in_block("confidences")  # of those guesses, but for the baselines'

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
        self.rows = len(work.sheet.labels)
        self.predictions = predictions  # one for each new event
        self.outliers, self.drifts, self.breakages = outliers, drifts, breakages

    @property
    def has_alarms(self) -> bool:
        return bool(self.outliers or self.drifts or self.breakages)

    @property
    def ranks(self) -> dict[str, Records]:
        """Those of each predictor that gives probabilities, by its name."""
        return {name: self.array("ranks")[row] for name, row in self._ranked.items()}

    @property
    def published(self) -> Floats:
        """It has a row for each new event, as in `published.py`."""
        return self.array("published")[: self.predictions]

    def array(self, name: str) -> NDArray[Any]:
        shape, dtype, start = self._places[name]
        return np.ndarray(shape, dtype, self._block, start)
