"""What each event is worth, for `--amount`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.backtesting.history import with_room
from granulo.models.arrays import Floats, Ints
from granulo.pipeline.decoding.packed import NUMBER, WHOLE
from granulo.pipeline.decoding.places import FEATURE
from granulo.pipeline.decoding.readings import code_of, reading_of
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.scoring.batch import ScoredBatch


class Amounts:
    """It holds a feature's value for each event of the run, since its label may come late."""

    def __init__(self, feature: str, columns: tuple[str, ...]) -> None:
        """`columns` are a table's features. Those of other sources aren't known beforehand."""
        self.feature, self.found = feature, 0
        self.by_event: NDArray[Any] = np.zeros(1)  # by its number. It is 0 where there is none
        self._values: Values | None = None  # the latest, which many streams' batches may share
        self._by_record: Floats = np.empty(0)
        if columns and feature not in columns:
            raise self._error("is not among the table's features")

    def add(self, batch: ScoredBatch, numbers: Ints) -> None:
        if batch.values is not self._values:
            self._values, self._by_record = batch.values, self._read(batch.values)
        is_new = ~batch.result.is_repeat
        self.by_event = with_room(self.by_event, numbers.max())
        self.by_event[numbers[is_new]] = self._by_record[batch.result.positions[is_new]]

    def check(self) -> None:
        if not self.found:
            raise self._error("was a number in no event")

    def _read(self, values: Values) -> Floats:
        items = values.table.items
        table = values.table.values[: items["last"].max()]
        places = np.flatnonzero(
            (table["name"] == code_of(self.feature)) & (table["role"] == FEATURE)
        )
        amounts = table["low"][places]
        for row in np.flatnonzero(~np.isin(table["kind"][places], (WHOLE, NUMBER))).tolist():
            amounts[row] = reading_of(values.value(places[row])).low  # such as "12.50"
        self.found += int(np.isfinite(amounts).sum())
        by_record = np.zeros(len(items))
        by_record[items["first"].searchsorted(places, "right") - 1] = np.nan_to_num(amounts)
        return by_record

    def _error(self, problem: str) -> PipelineError:
        return PipelineError(
            f"The amount {quoted(self.feature)} {problem}. Name a numeric feature, as the source "
            "spells it, that is not ignored."
        )
