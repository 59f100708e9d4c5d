"""River's forest in a Quix Streams application, whose events wait in its state for their labels.

Each key has a forest, which stays in memory and is never stored. With a fourth argument, `codes`,
each category becomes a number. River is much quicker on those, but splits them as if in order.
"""

import sys
from collections import defaultdict
from typing import Any

from quixstreams import Application, State

from benchmarks.peers.river_models import FOREST, LEARNERS, Event


class Forests:
    def __init__(self, uses_codes: bool) -> None:
        self._uses_codes = uses_codes
        self._models: dict[bytes, Any] = {}  # from a key's first label on
        self._categorical: defaultdict[bytes, set[str]] = defaultdict(set)  # River has to be told
        self._codes: dict[str, int] = {}

    def answer(self, record: Event, key: bytes, _time: int, _headers: Any, state: State) -> Event:
        model = self._models.get(key)
        if "features" in record:
            state.set(record["id"], features := self._read(record["features"], key))
            chances = {} if model is None else model.predict_proba_one(features)
            return {"id": record["id"], "probabilities": chances}
        if (features := state.get(record["id"])) is not None:
            state.delete(record["id"])
            if model is None:
                nominal = list(self._categorical[key]) or None
                model = self._models[key] = LEARNERS[FOREST](nominal_attributes=nominal)
            model.learn_one(features, record["label"])
        return {}

    def _read(self, given: Event, key: bytes) -> Event:
        features = {name: v for name, v in given.items() if isinstance(v, int | float)}
        texts = {name: str(v) for name, v in given.items() if isinstance(v, str | dict)}
        if self._uses_codes:
            codes = self._codes
            return features | {name: codes.setdefault(v, len(codes)) for name, v in texts.items()}
        if key not in self._models:
            self._categorical[key].update(texts)
        return features | {name: v for name, v in texts.items() if name in self._categorical[key]}


if __name__ == "__main__":
    broker, source, sink, *more = sys.argv[1:]
    app = Application(broker, consumer_group=sink, auto_offset_reset="earliest", loglevel="WARNING")
    answer = Forests(uses_codes=more == ["codes"]).answer
    answers = app.dataframe(app.topic(source)).apply(answer, stateful=True, metadata=True)
    answers.filter(bool).to_topic(app.topic(sink))
    app.run()
