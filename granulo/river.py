"""Granulo as a River classifier. This module needs River to be installed."""

from typing import Any

from river import base

from granulo.api.classifier import Classifier
from granulo.api.predictor import UnknownFeaturesError
from granulo.api.values import Features


class GranuloClassifier(base.Classifier):  # type: ignore[misc]
    """It is a `Classifier` for River's pipelines. `settings` has that class's keywords.

    >>> model = GranuloClassifier({"model": "egnn"})
    >>> model.learn_one({"temp": 88.5}, "fault")
    >>> model.predict_one({"temp": 88.5})
    'fault'
    """

    _multiclass = True

    def __init__(self, settings: dict[str, Any] | None = None) -> None:
        self.settings = settings
        self.model = Classifier(**settings or {})

    def learn_one(self, x: Features, y: Any) -> None:
        self.model.learn_one(x, y)

    def predict_one(self, x: Features, **_: Any) -> Any:
        try:
            return self.model.predict_one(x)
        except UnknownFeaturesError:  # River's models take any features, and may have no answer
            return None

    def predict_proba_one(self, x: Features, **_: Any) -> dict[Any, float]:
        """Give every class a probability. Those beyond the ten likeliest share what is left."""
        try:
            chances = self.model.predict_proba_one(x)
        except UnknownFeaturesError:
            return {}
        if chances and (others := [one for one in self.model.classes if one not in chances]):
            chances |= dict.fromkeys(others, max(1 - sum(chances.values()), 0) / len(others))
        total = sum(chances.values())  # they were rounded
        return {label: chance / total for label, chance in chances.items()}
