"""Which model made a decision, and erasing a customer: in Python, and on a real broker."""

import copy
import re
import stat
from pathlib import Path

import orjson
import pytest
import zstandard

import granulo
from granulo.operations.commands import choose_version, read_version
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.storage.changelog import Found, find_stream, read_partition
from granulo.pipeline.storage.checkpoints import load_checkpoint
from granulo.pipeline.storage.forgotten import Forgotten
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.storage.versions import read_versions
from harness.processes import wait_for
from tests.granulo.test_going_back import settings_of, stored
from tests.granulo.test_serve_on_kafka import Server
from tests.pipeline.test_forgetting import ANN, STRANGER, traces, with_ann
from tests.pipeline.test_history import Keeper
from tests.support import tools
from tests.support.processing import Driver, answer, as_bytes, payments, question, two_classes

EVENTS = payments(1500, merchants=10)


def versions_in(driver):
    return [int(made["version"].removeprefix("v")) for made in driver.predictions]


def test_a_version_counts_events_and_labels_and_never_comes_twice():
    first, second, third = EVENTS[:3]
    driver = Driver().send(question(first), question(second), answer(first), b"[", third)
    model = saved_model(driver.stream)
    driver.send(first, key=b"other").send(*EVENTS[3:6]).command(Command.ROLLBACK, model)
    driver.send(EVENTS[6]).reset().restart().send(EVENTS[7]).restart().send(EVENTS[8])
    assert versions_in(driver) == [0, 1, 3, 0, 4, 5, 6, 8, 10, 11]


def test_python_gives_the_versions_that_a_worker_does():
    model, driver = granulo.Classifier(), Driver()
    for event in EVENTS[:20]:
        asked = model.explain_one(event["features"])["version"]
        made = model.process_one(event["features"], event["id"])["version"]
        assert asked == made == driver.send(question(event)).predictions[-1]["version"]
        model.label_one(event["id"], event["label"])
        driver.send(answer(event))
    assert made == "v38"


def test_a_version_from_before_a_reset_is_not_taken_for_one_after_it():
    keeper, events = Keeper(most=8), two_classes(600)
    keeper.step(0, events).step(2, events[:100]).step(4).step(6, events[:50]).checkpoint(7)
    keeper.step(800, events).step(810, events[:10]).checkpoint(811)
    versions = read_versions(keeper.parts["s", "versions"])
    found = Found("s", 0, keeper.driver.stream, versions, Forgotten())
    assert [version.reached for version in versions] == [600, 700, 1351]
    for when, number in {"v600": 1, "v699": 1, "v700": 2, "v1351": 3, "v1360": 3}.items():
        assert choose_version(found, when).number == number
    for when, problem in {"v599": "version 1, at", "v720": "version 3, at", "v9999": "not"}.items():
        with pytest.raises(PipelineError, match=problem):
            choose_version(found, when)


def test_python_forgets_an_entity_and_the_questions_about_it():
    model, events = granulo.Classifier(), with_ann(1000)
    for event in events[:-200]:
        model.learn_one(event["features"], event["label"])
    for event in events[-200:]:
        model.predict_one(event["features"])
    assert ANN in str(model.rules())
    model.forget("card", ANN)
    for event in events[-200:]:  # these late labels make the questions events
        if event["features"]["card"] != ANN:
            model.learn_one(event["features"], event["label"])
    model.save("model")
    assert traces({"file": Path("model").read_bytes(), "copy": model.__getstate__()[1]}) == []
    assert stat.S_IMODE(Path("model").stat().st_mode) == 0o600
    her, other = (events[0]["features"] | {"card": card} for card in (ANN, STRANGER))
    assert copy.deepcopy(model).predict_proba_one(her) == model.predict_proba_one(other)


@pytest.mark.parametrize(
    ("feature", "value", "problem"),
    [("crad", "c7", "no feature 'crad'"), *(("card", v, "not empty") for v in (None, " ", []))],
)
def test_python_refuses_what_names_no_entity(feature, value, problem):
    model = granulo.Classifier()
    model.learn_one({"card": "c7"}, "ok")
    with pytest.raises(ValueError, match=problem):
        model.forget(feature, value)


def test_a_past_decision_is_found_by_its_version_and_explained(deployment):
    def explained(file, event):
        made = granulo.load(file).explain_one(event["features"])
        return {name: made[name] for name in ("version", "prediction", "probabilities", "reasons")}

    deployment.create_topic(deployment.events)
    deployment.send(map(as_bytes, EVENTS[:900]))
    deployment.worker().ready()
    stored(deployment, 900)
    deployment.send(map(as_bytes, EVENTS[900:1000]))
    # The model then learns the opposite.
    opposite = (e | {"label": "ok" if e["label"] == "fraud" else "fraud"} for e in EVENTS)
    deployment.send(map(as_bytes, opposite))
    stored(deployment, 2500)
    made = deployment.outputs("predictions", 2500)
    at = next(at for at in range(950, 1000) if made[at]["prediction"] == "fraud")

    said = deployment.run("export", "s", "then", "--at", made[at]["version"]).stderr
    near = explained("then", EVENTS[at])
    reached = int(near["version"][1:])
    assert f"{at - reached} events and labels before {made[at]['version']}" in said
    assert near["prediction"] == "fraud"
    assert near["reasons"][0]["feature"] == made[at]["reasons"][0]["feature"]
    assert explained("then", EVENTS[reached]).items() <= made[reached].items()
    assert stat.S_IMODE(Path("then").stat().st_mode) == 0o600
    deployment.run("export", "s", "now", "--at", "v2500")
    assert explained("now", EVENTS[at])["prediction"] == "ok"

    replay = f"kafka:{deployment.events}", "--limit", made[at]["offset"], "--save", "exact"
    deployment.run("backtest", *replay)
    assert explained("exact", EVENTS[at]).items() <= made[at].items()
    assert "rollback" not in {alert["type"] for alert in deployment.outputs("alerts")}


def test_a_forgotten_customer_stays_forgotten(deployment):
    def confirmed(kind, count):
        def found():
            return [one for one in deployment.outputs("alerts") if one["type"] == kind][count - 1 :]

        offset = wait_for(found, f"the {kind}")[0]["offset"]
        wait_for(lambda: checkpoint().offset > offset, "its checkpoint")

    def checkpoint():
        return load_checkpoint(read_partition(settings, 0).table)

    def is_stranger():
        her, other = ({"features": events[0]["features"] | {"card": c}} for c in (ANN, STRANGER))
        return server.caught_up(her)["probabilities"] == server.caught_up(other)["probabilities"]

    events, settings = with_ann(1200), settings_of(deployment)
    deployment.create_topic(deployment.events)
    deployment.send(map(as_bytes, events))
    deployment.send(map(as_bytes, two_classes(600)), key=ANN.encode())
    worker, server = deployment.worker().ready(), Server(deployment)
    stored(deployment, 600, ANN)
    assert ANN in deployment.run("rules", "s").stdout
    server.ready()
    assert not is_stranger()

    assert "Check the spelling" in deployment.run("forget", "crad", "x", "--yes", fails=True).stderr
    assert "Found nothing" in deployment.run("forget", "card", ANN + "m", "--yes").stderr
    said = deployment.run("forget", "card", ANN, input="y\n").stderr
    assert re.search(r"Erased .*: 48 events, \d+ histories, 1 stream of its own", said)
    confirmed("forget", 3)
    assert is_stranger()
    assert server.post(question(events[0]), f"/predict?stream={ANN}")[0] == 404
    assert traces(checkpoint().parts) == []
    for topic in (deployment.changelog, settings.topic_names.history):  # as compaction leaves it
        latest = {record.key: record.value for record in deployment.records(topic)}
        assert [key for key, value in latest.items() if value and ANN.encode() in key] == []
    deployment.run("export", "s", "then", "--at", "1")
    assert traces({"file": Path("then").read_bytes()}) == []
    assert ANN not in tools.granulo("rules", "then", "--granules").stdout

    worker.stop()
    assert "no answer" in deployment.run("forget", "card", "x", "--yes", "--wait", "0").stderr
    deployment.worker()
    deployment.run("rollback", "s", "--to", "1", "--yes")
    confirmed("rollback", 1)
    assert is_stranger()
    assert traces(checkpoint().parts) == []
    found = find_stream(settings, "s", None)
    assert found.versions[-1].forgotten == len(found.forgotten.entities)  # so it is read as it is
    newest = zstandard.decompress(read_version(settings, found, found.versions[-1]))
    assert traces({"version": newest}) == []
    assert server.total("disagreements_total") == 0
    listed = orjson.loads(deployment.run("snapshots", "s", "--json").stdout)
    assert listed[-1]["reached"] == "v1203"  # each `forget` of a card counts
