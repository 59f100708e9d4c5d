"""A worker takes over the changelog that an earlier release left."""

import orjson
import pytest

from granulo.pipeline.storage.envelope import seal, unseal
from tests.support.processing import as_bytes
from tests.support.samples import RELEASED_VERSIONS, read_sample


@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_nothing_is_learned_again_and_every_waiting_event_meets_its_label(deployment, version):
    sample = read_sample(version)
    offset, waiting = sample.facts["offset"], sample.facts["waiting"]
    deployment.create_topic(deployment.events)
    deployment.create_topic(deployment.changelog, **{"cleanup.policy": "compact"})
    (events,) = deployment.admin.describe_topics([deployment.events])
    for key, value in sample.table.items():
        if key.endswith("manifest"):
            manifest = orjson.loads(unseal(value)) | {"topic_id": str(events["topic_id"])}
            value = seal(orjson.dumps(manifest), version)
        deployment.send([value], key=key.encode(), topic=deployment.changelog)
    deployment.send([b'{"features": {"x": 1}, "label": "learned again"}'] * offset)
    (before,) = orjson.loads(deployment.run("streams", "--json").stdout)
    assert before["waiting"] == len(waiting)

    deployment.worker().ready().stop()
    labels = [as_bytes({"id": event_id, "label": "a"}) for event_id in waiting]
    deployment.send([*labels, b'{"features": {"x": 1}}'])
    worker = deployment.worker().reaches("granulo_events_total", 1)
    assert worker.total("granulo_labels_total") == len(waiting)
    worker.stop()
    assert [p["offset"] for p in deployment.outputs("predictions")] == [offset + len(waiting)]
    (after,) = orjson.loads(deployment.run("streams", "--json").stdout)
    assert (after["events"], after["waiting"]) == (before["events"] + 1, 0)
    assert list(after["models"]) == list(sample.facts["granules"])
