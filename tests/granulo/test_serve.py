"""`granulo serve`, from a saved file."""

import http.client
import socket
import time
from contextlib import closing, contextmanager
from pathlib import Path

import orjson
import pytest

from granulo.cli.files import replacing
from granulo.pipeline.storage.snapshots import saved_model
from harness.processes import free_port, running, wait_for
from tests.support.deployment import http_get
from tests.support.processing import Driver, as_bytes, payments, question
from tests.support.tools import GRANULO, granulo

pytestmark = pytest.mark.slow

EVENTS = payments(1300)
TOKEN = "0123456789abcdef"


class Client:
    def __init__(self, port):
        self.port = port
        wait_for(lambda: self.get("/readyz"), "the server to be ready")

    def get(self, path):
        return http_get(f"http://127.0.0.1:{self.port}{path}")

    def post(self, body, path="/predict", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)) as connection:
            connection.request("POST", path, as_bytes(body), headers)
            response = connection.getresponse()
            self.headers = response.headers
            return response.status, orjson.loads(response.read())


def save(path, events):
    with replacing(str(path)) as file:
        file.write(saved_model(Driver().send(*events).stream))


def as_a_worker_would(learned, event, **changes):
    published = Driver().send(*learned, event).predictions[-1]
    return {k: v for k, v in published.items() if k not in ("partition", "offset")} | changes


@contextmanager
def serving(file, *flags):
    port = free_port()
    command = [*GRANULO, "serve", str(file), "--port", str(port), *flags]
    with running(command, file.with_suffix(".log")) as process:
        yield Client(port)
        process.terminate()
        assert process.wait(20) == 0
    assert "Traceback" not in file.with_suffix(".log").read_text()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    save(file := tmp_path_factory.mktemp("serve") / "s.granulo", EVENTS[:1000])
    with serving(file, "--set", "serve.connections=20") as client:
        yield client


def test_each_event_is_answered_as_if_it_came_next(client):
    asked = list(map(question, EVENTS[1000:1004]))
    asked[1]["features"] = asked[1]["features"] | {"age": 9000, "merchant": "new"}
    asked[2] |= {"ts": "2026-03-01T09:30:00Z"}
    asked[3] |= {"incumbent": {"fraud": 0.4}}
    expected = [as_a_worker_would(EVENTS[:1000], event) for event in asked]
    asked[0]["features"] = asked[0]["features"] | {"unknown": "x"}  # which is ignored
    assert expected[1]["outlier"]
    assert client.post(asked) == client.post(asked, "/predict?stream=s") == (200, expected)
    assert client.post(asked[0]) == (200, expected[0])
    assert client.post([]) == (200, [])
    assert "granulo_serve_model_age_seconds" in client.get("/metrics")


@pytest.mark.parametrize(
    ("body", "path", "status", "message"),
    [
        (b"{", "", 400, "not valid JSON"),
        (b"[" * 5000, "", 400, "not valid JSON"),
        (b" " * 1_000_001, "", 413, "limits.record_bytes"),
        ([{"features": [1]}] * 1001, "", 413, "serve.events"),
        ({"amount": 5}, "", 422, "features is missing"),
        ([{"features": [1]}, {"features": {"age": 1e99}}], "", 422, "event 2: feature 'age'"),
        ([{"features": {"age": v}} for v in (1, 2, "1e99", 3)], "", 422, "event 3: feature 'age'"),
        ({"features": [1], "id": 1.5}, "", 422, "id must be"),
        ([{"features": [1]}, 7], "", 422, "event 2: an event must be a JSON object"),
        ({"id": 1, "label": "ok"}, "", 422, "features is missing"),
        ({"features": [1]}, "?stream=other", 404, "'other'; to ask the only one, add ?stream=s"),
        ({"features": {"Amount": 900}}, "", 422, "'merchant', and was given 'Amount'"),
        ({"features": {}}, "", 422, "none of the model's features"),
        ({"features": {"amount": None, "sum": 9}}, "", 422, "none of the model's features"),
        ([{"features": {"age": 30}}, {"features": [900]}], "", 422, "event 2: it has none"),
    ],
    ids=range(15),
)
def test_bad_input_gets_a_4xx_that_names_it(client, body, path, status, message):
    found, answer = client.post(body, f"/predict{path}")
    assert found == status
    assert message in answer["error"]


def test_with_no_token_a_web_page_cannot_reach_it_under_its_own_name(client):
    assert client.post(question(EVENTS[0]), Host="pages.example")[0] == 403


def test_connections_are_bounded(client):
    held = []
    for _ in range(25):
        held.append(socket.create_connection(("127.0.0.1", client.port), timeout=5))
        time.sleep(0.01)
    assert held[-1].recv(100).startswith(b"HTTP/1.1 503")
    for connection in held:
        connection.close()
    wait_for(lambda: client.get("/healthz"), "room")


def test_a_replaced_file_is_swapped_in_and_a_damaged_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("GRANULO_SERVE__TOKEN", TOKEN)
    save(file := tmp_path / "s.granulo", EVENTS[:500])
    event, login = question(EVENTS[-1]), {"Authorization": f"Bearer {TOKEN}"}
    old, new = (as_a_worker_would(EVENTS[:count], event) for count in (500, 1000))
    with serving(file) as client:
        assert [client.post(event, **h)[0] for h in ({}, {"Authorization": "Bearer é"})] == [
            401
        ] * 2
        answers = [client.post(event, **login)]
        save(file, EVENTS[:1000])
        wait_for(
            lambda: answers.append(client.post(event, **login)) or answers[-1][1] == new, "a swap"
        )
        assert answers[:-1] == [(200, old)] * (len(answers) - 1)
        file.write_bytes(file.read_bytes()[:-9])
        wait_for(lambda: "still served" in Path("s.log").read_text(), "the complaint")
        assert client.post(event, **login) == (200, new)
    assert TOKEN not in Path("s.log").read_text()


def test_a_file_that_was_saved_with_no_share_flags_about_that_share(tmp_path):
    save(file := tmp_path / "s.granulo", EVENTS[:1000])
    asked = list(map(question, payments(2000, seed=1)))
    with serving(file, "--set", "decision.class=fraud", "--set", "decision.share=0.03") as client:
        made = [one for at in range(0, 2000, 20) for one in client.post(asked[at : at + 20])[1]]
    assert sum(one["prediction"] == "fraud" for one in made) == pytest.approx(60, rel=0.25)


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [("ensemble", "Fraud", "no such class. It has 'ok', 'fraud'"), ("egnn", "fraud", "has none")],
)
def test_a_decision_that_could_never_flag_stops_the_start(model, name, message):
    Path("s.granulo").write_bytes(saved_model(Driver(model=[model]).send(*EVENTS[:200]).stream))
    decision = "--set", f"decision.class={name}", "--set", "decision.share=0.1"
    stopped = granulo("serve", "s.granulo", "--port", free_port(), *decision, fails=True)
    assert message in " ".join(stopped.stderr.split())


def test_it_listens_elsewhere_only_with_a_token():
    assert "GRANULO_SERVE__TOKEN" in granulo("serve", "--host", "192.0.2.1", fails=True).stderr
