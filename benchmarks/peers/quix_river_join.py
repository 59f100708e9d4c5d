"""River's forest in a Quix Streams application, whose events wait in its state for their labels.

Each key has a forest, which stays in memory and is never stored.
"""

import sys
from collections import defaultdict
from typing import Any

from quixstreams import Application, State

from benchmarks.peers.river_models import FOREST, LEARNERS, Event

MODELS: dict[bytes, Any] = {}  # from a key's first label on
CATEGORIES: defaultdict[bytes, set[str]] = defaultdict(set)  # River has to be told which they are


def answer(record: Event, key: bytes, _timestamp: int, _headers: Any, state: State) -> Event | None:
    model, categories = MODELS.get(key), CATEGORIES[key]
    if "features" in record:
        given = record["features"].items()
        if model is None:
            categories.update(name for name, value in given if isinstance(value, str | dict))
        features = {
            name: str(value) if name in categories else value
            for name, value in given
            if name in categories or isinstance(value, int | float)
        }
        state.set(record["id"], features)
        chances = {} if model is None else model.predict_proba_one(features)
        return {"id": record["id"], "probabilities": chances}
    if (features := state.get(record["id"])) is not None:
        state.delete(record["id"])
        if model is None:
            model = MODELS[key] = LEARNERS[FOREST](nominal_attributes=list(categories))
        model.learn_one(features, record["label"])
    return None


if __name__ == "__main__":
    broker, source, sink = sys.argv[1:]
    app = Application(broker, consumer_group=sink, auto_offset_reset="earliest", loglevel="WARNING")
    answers = app.dataframe(app.topic(source)).apply(answer, stateful=True, metadata=True)
    answers.filter(bool).to_topic(app.topic(sink))
    app.run()
