"""The routes of `granulo serve`, in process, so that a model can be made to fail."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer

from granulo.pipeline.worker.settings import WorkerSettings
from granulo.serving.routes import Routes
from granulo.serving.served import Served, Status

TOKEN = "0123456789abcdef"


class Broken:
    stream = SimpleNamespace(settings=WorkerSettings())

    def predict(self, events, counts):
        raise IndexError("a private detail")


def ask(authorization):
    source = SimpleNamespace(
        is_ready=True,
        settings=Broken.stream.settings,
        find=lambda _: Served(Broken(), 0),
        two_names=lambda: ["s"],
        status=lambda: Status(1, 1, 0),
    )

    async def run():
        app = Routes(source, WorkerSettings(), TOKEN).application()
        async with TestClient(TestServer(app)) as client:
            headers = {"Authorization": authorization}
            answer = await client.post("/predict", json={"features": [1]}, headers=headers)
            return answer.status, await answer.json(), await (await client.get("/metrics")).text()

    return asyncio.run(run())


def test_an_unexpected_error_is_logged_counted_and_answered_in_json(caplog):
    status, answer, metrics = ask(f"Bearer {TOKEN}")
    assert (status, answer) == (500, {"error": "an internal error; see the server's log"})
    assert 'granulo_serve_requests_total{status="500"} 1.0' in metrics
    assert [(r.name, r.exc_info[0]) for r in caplog.records if r.exc_info] == [
        ("granulo.serving.routes", IndexError)
    ]


@pytest.mark.parametrize(
    ("authorization", "is_accepted"),
    [
        (f"bearer {TOKEN}", True),
        (f"BEARER  {TOKEN}", True),
        (f"Bearer {TOKEN.upper()}", False),
        (f"Basic {TOKEN}", False),
        (TOKEN, False),
    ],
)
def test_the_scheme_may_have_any_case_and_the_token_may_not(authorization, is_accepted):
    assert (ask(authorization)[0] != 401) == is_accepted
