"""A worker takes over the changelog and the history that an earlier release left."""

from pathlib import Path

import orjson
import pytest

from granulo.pipeline.storage.envelope import seal, unseal
from tests.support.processing import as_bytes
from tests.support.samples import read_sample


def leave_behind(deployment, sample):
    history = deployment.changelog.replace("changelog", "history")
    deployment.create_topic(deployment.events)
    (events,) = deployment.admin.describe_topics([deployment.events])
    producer = deployment.producer()
    for topic, table in ((deployment.changelog, sample.table), (history, sample.history)):
        deployment.create_topic(topic, **{"cleanup.policy": "compact"})
        for key, value in table.items():
            if key.endswith("manifest"):
                manifest = orjson.loads(unseal(value)) | {"topic_id": str(events["topic_id"])}
                value = seal(orjson.dumps(manifest), sample.version)
            producer.send(topic, value, key.encode()).get(30)
    deployment.send([b'{"features": {"x": 1}, "label": "learned again"}'] * sample.facts["offset"])


def listed(deployment):
    return {s["stream"]: s for s in orjson.loads(deployment.run("streams", "--json").stdout)}


@pytest.mark.parametrize("name", ["1", "2"])
def test_nothing_is_learned_again_and_every_waiting_event_meets_its_label(deployment, name):
    leave_behind(deployment, sample := read_sample(name))
    offset, waiting = sample.facts["offset"], sample.facts["waiting"]
    before = listed(deployment)
    assert before["s"]["waiting"] == len(waiting)

    deployment.worker().ready().stop()
    labels = [as_bytes({"id": event_id, "label": "a"}) for event_id in waiting]
    deployment.send([*labels, b'{"features": {"x": 1}}'])
    worker = deployment.worker().reaches("granulo_events_total", 1)
    assert worker.total("granulo_labels_total") == len(waiting)
    worker.stop()
    assert [p["offset"] for p in deployment.outputs("predictions")] == [offset + len(waiting)]
    after = listed(deployment)
    own = after.pop("s")
    assert (own["events"], own["waiting"]) == (before.pop("s")["events"] + 1, 0)
    assert list(own["models"]) == list(sample.facts["granules"])
    assert after == before


def test_the_earlier_versions_can_be_rolled_back_to(deployment):
    leave_behind(deployment, sample := read_sample("2-waits"))
    Path("granulo.toml").write_text('[labels]\nwait = "1h"\ndefault = "a"')
    worker = deployment.worker().ready()
    for name, versions in sample.versions.items():
        found = orjson.loads(deployment.run("snapshots", name, "--json").stdout)
        assert [{key: version[key] for key in versions[0]} for version in found] == versions
        deployment.run("rollback", name, "--to", versions[0]["version"], "--yes")
    assert [alert["type"] for alert in deployment.outputs("alerts", 2)] == ["rollback"] * 2
    worker.stop()
    streams = listed(deployment)
    assert streams["gone"]["events"] == sample.versions["gone"][0]["events"]
    assert streams["busy"]["waiting"] == sample.streams["busy"]["waiting"]
