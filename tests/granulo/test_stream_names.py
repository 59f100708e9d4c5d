"""Finding a stream by its name, on a real broker: after its key has moved, and for a warm start."""

from pathlib import Path

import orjson
import pytest

from granulo.pipeline.storage.snapshots import saved_model
from harness.processes import free_port, wait_for
from tests.granulo.test_serve import Client
from tests.support.processing import Driver, as_bytes, question, two_classes

EVENTS = two_classes(60)


def teach(deployment, partition):
    """Its classes say which partition a model is from."""
    events = (event | {"label": f"{partition}{event['label']}"} for event in EVENTS)
    deployment.send(map(as_bytes, events), partition=partition)


def test_serve_and_the_commands_follow_a_key_that_has_moved(deployment):
    old, new = 1, 0  # so that the order of the partitions can't be what decides

    def serve():
        deployment.start("serve", "--port", port := free_port())
        return Client(port)

    def answers_from(client):
        status, answer = client.post(question(EVENTS[0]), "/predict?stream=s")
        return int(answer["prediction"][0]) if status == 200 else status

    def stored():
        return [s["partition"] for s in orjson.loads(deployment.run("streams", "--json").stdout)]

    deployment.create_topic(deployment.events, partitions=2)
    teach(deployment, old)
    deployment.worker().reaches("granulo_events_total", 60).stop()
    early = serve()
    assert answers_from(early) == old
    deployment.admin.create_partitions({deployment.events: 3})
    teach(deployment, new)
    deployment.worker().reaches("granulo_events_total", 60).stop()
    deployment.worker()  # which writes both streams again
    wait_for(lambda: answers_from(early) == new, "the live stream")
    assert f"has moved to partition {new}" in deployment.run("pause", "s").stderr
    late = serve()
    assert answers_from(late) == new

    deployment.run("reset", "s", "--remove", "--yes", "--partition", old)
    wait_for(lambda: stored() == [new], "the removal")
    assert (answers_from(early), answers_from(late)) == (new, new)
    confirmed = [a for a in deployment.outputs("alerts") if a["type"] == "pause"]
    assert [alert["partition"] for alert in confirmed] == [new]


def test_a_command_asks_which_is_meant_while_a_key_goes_to_two_partitions(deployment):
    deployment.create_topic(deployment.events, partitions=2)
    worker = deployment.worker().ready()
    for turn, partition in enumerate([0, 1, 0, 1], 1):
        teach(deployment, partition)
        worker.reaches("granulo_events_total", 60 * turn)
    worker.stop()
    assert "is on partitions 0 and 1" in deployment.run("pause", "s", fails=True).stderr


@pytest.fixture
def saved():
    Path("saved").write_bytes(saved_model(Driver().send(*EVENTS).stream))


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize("setting", ["topics.sources={}.own", "stream_per=partition"])
def test_a_warm_start_that_no_stream_can_have_is_named(deployment, setting):
    deployment.create_topic(f"{deployment.prefix}.own")
    right = "partition-3" if "partition" in setting else deployment.prefix
    deployment.flags += ["--set", setting.format(deployment.prefix)]
    deployment.flags += [f"--set=warm_start.{name}=saved" for name in ("payments", right, "*")]
    for said in (deployment.run("check", fails=True).stdout, deployment.worker().ready().log):
        (line,) = (line for line in said.splitlines() if "warm_start" in line)
        assert "names 'payments', but no stream will" in line
        assert repr(right) in line


@pytest.mark.usefixtures("saved")
def test_a_worker_names_a_warm_start_that_its_keys_do_not_match(deployment):
    deployment.create_topic(deployment.events)
    deployment.send([as_bytes(EVENTS[0])], key=b"payments")
    worker = deployment.worker("--set=warm_start.payment=saved")
    worker.reaches("granulo_events_total", 1).stop()
    checked = deployment.run("check", "--set=warm_start.payment=saved").stdout
    for said in (worker.log, checked):
        assert "names 'payment', but the records so far are for 'payments'" in said
