"""Requests that reach `granulo serve` together."""

import asyncio

from granulo.pipeline.errors import RefusedError
from granulo.pipeline.inputs.events import Event
from granulo.pipeline.previewing.previewer import Previewer
from granulo.serving.batching import Batcher
from tests.support.processing import Driver, two_classes


def test_each_request_gets_its_own_answers_and_only_a_bad_one_fails():
    driver = Driver(limits={"features": 2}).send(*two_classes(200))
    model = Previewer(driver.stream, driver.settings)
    requests = [[Event(("x", "y"), [x, 0]) for x in xs] for xs in ([0], [6, 1, 5], [], [7])]

    async def ask(requests):
        batcher = Batcher()
        asked = [batcher.predict(model, events) for events in requests]
        return await asyncio.gather(*asked, return_exceptions=True)

    expected = list(map(model.predict, requests))
    assert asyncio.run(ask(requests)) == expected
    refused, *others = asyncio.run(ask([[Event(("z",), [1])], *requests]))
    assert isinstance(refused, RefusedError)
    assert others == expected


def test_an_incumbents_unknown_class_leaves_the_model_as_it_was():
    driver = Driver().send(*two_classes(200))
    model, before = Previewer(driver.stream, driver.settings), driver.state()
    (made,) = model.predict([Event(("x", "y"), [0, 0], incumbent="review")])
    assert driver.state() == before
    asked = {"features": {"x": 0, "y": 0}, "incumbent": "review"}
    assert made.probabilities == driver.send(asked).predictions[-1]["probabilities"]
