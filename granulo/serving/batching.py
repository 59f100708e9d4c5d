"""Answering together the requests that have come together.

Predicting one event costs nearly as much as predicting dozens. So after a stall the queue clears at
once, and no request waits for another to arrive.
"""

import asyncio
from collections import defaultdict

from granulo.pipeline.decoding.values import Values
from granulo.pipeline.outputs.predictions import Lines
from granulo.pipeline.previewing.previewer import Previewer

Asked = tuple[Values, asyncio.Future[Lines]]


class Batcher:
    """It holds each model's requests until the event loop's next turn."""

    def __init__(self) -> None:
        self._asked = defaultdict[Previewer, list[Asked]](list)

    def predict(self, model: Previewer, events: Values) -> asyncio.Future[Lines]:
        loop = asyncio.get_running_loop()
        if model not in self._asked:
            loop.call_soon(lambda: self._answer(model, self._asked.pop(model)))
        self._asked[model].append((events, answer := loop.create_future()))
        return answer

    def _answer(self, model: Previewer, asked: list[Asked]) -> None:
        asked = [(events, answer) for events, answer in asked if not answer.cancelled()]
        try:
            rows = model.predict([events for events, _ in asked], counts=True)
            made, end = [], 0
            for events, _ in asked:
                own = rows[end : (end := end + len(events.records))]
                made.append(model.as_json(events, own))
        except Exception as error:
            if len(asked) == 1:
                asked[0][1].set_exception(error)
            else:  # only the request that caused it may fail
                for one in asked:
                    self._answer(model, [one])
            return
        for (_, answer), lines in zip(asked, made, strict=True):
            answer.set_result(lines)
