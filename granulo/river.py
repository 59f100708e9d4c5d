"""Granulo as a River classifier. This module needs River to be installed."""

from typing import Any

from river import base

from granulo.api.classifier import Classifier
from granulo.api.values import Features


class GranuloClassifier(base.Classifier):  # type: ignore[misc]
    """`settings` has the keywords of `Classifier`."""

    _multiclass = True

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings
        self.model = Classifier(**settings or {})

    def learn_one(self, x: Features, y: Any) -> None:
        self.model.learn_one(x, y)

    def predict_one(self, x: Features, **_: Any) -> Any:
        return self.model.predict_one(x)

    def predict_proba_one(self, x: Features, **_: Any) -> dict[Any, float]:
        return self.model.predict_proba_one(x)
