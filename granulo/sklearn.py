"""Granulo as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from granulo.api.classifier import Classifier


class GranuloClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """It learns the rows in order, once each. `settings` has the keywords of `Classifier`."""

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        self.model_ = Classifier(**self.settings or {})
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:  # noqa: N803
        """`classes` is not needed, as a new class may come at any time."""
        if not hasattr(self, "model_"):
            return self.fit(X, y)
        self.model_.learn_many(X, y)
        self.classes_ = np.array(self.model_.classes)
        return self

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        check_is_fitted(self)
        return self.model_.predict_many(X)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        check_is_fitted(self)
        return self.model_.predict_proba_many(X)
