"""Granulo as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from granulo.api.classifier import Classifier
from granulo.api.tables import positional_rows
from granulo.pipeline.decoding.events import list_names


class GranuloClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """It learns the rows in order, once each. `settings` has the keywords of `Classifier`."""

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self, name):
                delattr(self, name)
        self.model_ = Classifier(**self.settings or {})
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:  # noqa: N803
        """`classes` is not needed, as a new class may come at any time."""
        if not hasattr(self, "model_"):
            return self.fit(X, y)
        self.model_.learn_many(self._named(X, may_reset=True), y)
        self.classes_ = np.array(self.model_.classes)
        return self

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        check_is_fitted(self)
        return self.model_.predict_many(self._named(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        check_is_fitted(self)
        return self.model_.predict_proba_many(self._named(X))

    def _named(self, table: Any, may_reset: bool = False) -> Any:
        """Its columns, by position, under the names that the first table had. Dicts keep theirs."""
        is_listed = isinstance(table, Sequence) and table and not isinstance(table[0], Mapping)
        is_first = not hasattr(self, "n_features_in_")
        if not (is_listed or hasattr(table, "shape")) or (is_first and not may_reset):
            return table
        if not is_listed and len(table.shape) != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {table.shape}")
        validate_data(self, table, reset=is_first, skip_check_array=True)
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        is_frame = isinstance(frame, nw.DataFrame)
        if is_first:
            width = getattr(self, "n_features_in_", 0)
            self._names = list(map(str, frame.columns)) if is_frame else list_names(width)
        if is_frame:
            return frame.rename(dict(zip(frame.columns, self._names, strict=True))).to_native()
        return positional_rows(table, self._names)
