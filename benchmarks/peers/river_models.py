"""River's learners, with their default settings."""

from collections.abc import Callable
from functools import partial
from typing import Any

from river import forest, tree

Event = dict[str, Any]

FOREST, TREE = "River ARF", "River HT"
LEARNERS: dict[str, Callable[..., Any]] = {
    FOREST: partial(forest.ARFClassifier, n_models=10, seed=1),
    TREE: tree.HoeffdingTreeClassifier,
    "River HAT": partial(tree.HoeffdingAdaptiveTreeClassifier, seed=1),
}


def forest_service() -> Callable[[Event], Event]:
    """Predicts an event and then learns it. The model stays in memory, and is never stored."""
    model = LEARNERS[FOREST]()

    def answer(event: Event) -> Event:
        prediction = model.predict_one(event["features"])
        model.learn_one(event["features"], event["label"])
        return {"id": event["id"], "prediction": prediction}

    return answer
