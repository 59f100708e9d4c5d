"""Granulo's models with their published settings, on plain arrays."""

from typing import Any, Self

import numpy as np

from granulo.models.arrays import WITHHELD, Batch, Floats, Ints
from granulo.models.catalogue import KINDS
from granulo.models.model import Model, Predictions


class Published:
    """It gives a model scikit-learn's method names. Each column is taken to be `span` wide."""

    model: Model

    def __init__(self, kind: str, span: float = 1, **settings: Any) -> None:
        self._kind = kind
        self._settings = KINDS[kind].settings.PAPER | settings | {"span": span}
        self._classes = 0

    def start(self, columns: int, classes: int, **settings: Any) -> Self:
        self.model = Model(self._kind, columns, self._settings | settings)
        self._classes = classes
        return self

    def process(self, values: Floats, labels: Ints) -> Predictions:
        """Predict each row and then learn it."""
        values = np.ascontiguousarray(values)
        return self.model.process(Batch(values, values, labels, self._classes))

    def fit(self, values: Floats, labels: Ints) -> Self:
        rows, columns = values.shape
        # E-CFMM is to be fitted once, on all the rows.
        once = {"window": rows, "first_fit": rows, "fit_work": 0} if self._kind == "ecfmm" else {}
        self.start(columns, int(labels.max()) + 1, **once).process(values, labels)
        return self

    def predict(self, values: Floats) -> Ints:
        return self._answer(values).label

    def decision_function(self, values: Floats) -> Floats:
        """Return the second of two classes' probability, or 0 or 1 from a model that has none."""
        answers = self._answer(values)
        probability = np.nan_to_num(answers.probability, nan=1)
        return np.where(answers.label == 1, probability, 1 - probability)

    def _answer(self, values: Floats) -> Predictions:
        return self.process(values, np.full(len(values), WITHHELD))
