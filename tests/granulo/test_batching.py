"""Requests that reach `granulo serve` together."""

import asyncio

import orjson

from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.storage.snapshots import saved_model
from granulo.serving.batching import Batcher
from tests.support.processing import Driver, payments, question, two_classes


def ask(driver, *requests):
    async def run():
        batcher, model = Batcher(), Previewer(driver.stream, needs_features=True)
        decoder = Decoder(driver.settings)
        asked = [batcher.predict(model, decoder.of_packed([*map(pack, r)])) for r in requests]
        return await asyncio.gather(*asked, return_exceptions=True)

    return [
        made if isinstance(made, Exception) else made.data.tobytes() for made in asyncio.run(run())
    ]


def test_each_request_gets_its_own_answers_and_only_a_bad_one_fails():
    driver = Driver().send(*two_classes(200))
    requests = [[{"id": x, "features": {"x": x, "y": 0}} for x in xs] for xs in ([0], [6, 1], [7])]
    expected = [ask(driver, events)[0] for events in requests]
    assert ask(driver, *requests) == expected
    for bad in ({"z": 1}, {"x": 1e99}):
        refused, *others = ask(driver, [requests[0][0], {"features": bad}], *requests)
        assert (type(refused), refused.position) == (RefusedError, 1)
        assert others == expected


def test_an_incumbents_answer_is_used_and_leaves_the_model_as_it_was():
    driver = Driver().send(*two_classes(200))
    before, asked = (
        saved_model(driver.stream),
        {"features": {"x": 3, "y": 0}, "incumbent": {"a": 0.9}},
    )
    (made,) = ask(driver, [asked])
    ask(driver, [asked | {"incumbent": "review"}])
    assert saved_model(driver.stream) == before
    expected = driver.send(asked).predictions[-1]["probabilities"]
    assert orjson.loads(made)["probabilities"] == expected


def test_requests_change_no_later_prediction():
    events = payments(3000, merchants=900)
    for event in events[2000:]:
        event["incumbent"] = {"fraud": event["id"] % 10 / 10}
    asked, alone = Driver(), Driver().send(*events)
    for start in range(0, len(events), 25):
        asked.send(*events[start : start + 25])
        before = saved_model(asked.stream)
        ask(asked, [question(e) | {"incumbent": "ok", "ts": 5} for e in events[-start - 9 :][:9]])
        assert saved_model(asked.stream) == before
    assert asked.predictions == alone.predictions
    assert asked.state() == alone.state()
