"""Granulo as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from granulo.api.classifier import Classifier
from granulo.api.labels import as_array, as_label, in_order, labels_of
from granulo.api.tables import NamedArray, list_names
from granulo.pipeline.errors import quoted


class GranuloClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """It learns the rows in order, once each. `settings` has the keywords of `Classifier`.

    >>> model = GranuloClassifier().fit([[60], [90]] * 20, ["ok", "fault"] * 20)
    >>> model.predict([[60], [90]]).tolist()
    ['ok', 'fault']
    """

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        self.__dict__.pop("classes_", None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:  # noqa: N803
        """`classes` fixes the columns of `predict_proba`. Without it, a class may come any time."""
        if is_first := not self.__sklearn_is_fitted__():
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            self.model_, self._declared = Classifier(**self.settings or {}), list[Any]()
        rows, labels = self._named(X, may_reset=True), _checked_labels(y)
        declared = self._declared if classes is None else in_order(labels_of(classes))
        present = {*map(as_label, [*self.model_.classes, *labels])} - {None}
        if declared and (strangers := present - {*map(as_label, declared)}):
            raise ValueError(f"the label {quoted(in_order(strangers)[0])} is not in `classes`")
        if is_first and not (present or declared):
            raise ValueError("y has no label to learn from")
        self.model_.learn_many(rows, labels)
        self._declared, self.classes_ = declared, as_array(declared or self.model_.classes)
        return self

    def predict(self, X: Any) -> NDArray[Any]:  # noqa: N803
        check_is_fitted(self)
        return self.model_.predict_many(self._named(X))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:  # noqa: N803
        """A class that has had no label yet gets 0."""
        check_is_fitted(self)
        known = self.model_.predict_proba_many(self._named(X))
        columns = {as_label(label): column for column, label in enumerate(self.classes_)}
        table = np.full((len(known), len(columns)), 0.0 if known.size else 1.0)
        table[:, [columns[as_label(label)] for label in self.model_.classes]] = known
        return np.asarray(table / table.sum(axis=1, keepdims=True))  # they were rounded

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.dict = True
        return tags

    def _named(self, table: Any, may_reset: bool = False) -> Any:
        """Name its columns, by position, as the first table did. Dicts keep their names."""
        table = _unwrapped(table)
        is_listed = isinstance(table, Sequence) and table and not isinstance(table[0], Mapping)
        is_first = not hasattr(self, "n_features_in_")
        if not (is_listed or hasattr(table, "shape")) or (is_first and not may_reset):
            return table
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        is_frame = isinstance(frame, nw.DataFrame)
        if not (is_listed or is_frame):
            array = np.asarray(table) if isinstance(table, np.matrix) else table
            check_array(array, accept_sparse=True, dtype=None, ensure_all_finite=False)
        validate_data(self, table, reset=is_first, skip_check_array=True)
        if is_first:
            width = getattr(self, "n_features_in_", 0)
            self._names = list(map(str, frame.columns)) if is_frame else list_names(width)
        if is_frame:
            return frame.rename(dict(zip(frame.columns, self._names, strict=True))).to_native()
        return NamedArray(table, self._names)


def _checked_labels(y: Any) -> list[Any]:
    """None and NaN are for rows that have no label."""
    if y is None:
        raise ValueError("GranuloClassifier requires y to be passed, but the target y is None")
    labels = labels_of(y := _unwrapped(y))
    if len(getattr(y, "shape", ())) == 2:
        column_or_1d(np.array(labels, object)[:, None], warn=True)  # for its usual warning
    if fractions := [label for label in map(as_label, labels) if type(label) is float]:
        check_classification_targets(fractions)
    return labels


def _unwrapped(given: Any) -> Any:
    """Some objects can only be turned into an array."""
    is_opaque = not (isinstance(given, Iterable) or hasattr(given, "shape"))
    return np.asarray(given) if is_opaque and hasattr(given, "__array__") else given
