"""No command writes to a topic that the user named as their own."""

import subprocess
import sys
from contextlib import suppress
from itertools import product

import orjson
import pytest

from granulo.operations.check import needed_rights
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.worker.settings import WorkerSettings
from harness.processes import wait_for
from tests.support.processing import as_bytes, two_classes

ROLES = "events", "predictions", "alerts", "dead_letters", "changelog", "history"
WRITERS = ["produce", "pause", "resume", "rollback", "reset"]
# One process runs them all, since each start takes a second.
RUN_EACH = """
import json, sys
from click.testing import CliRunner
from granulo.cli.main import granulo
results = [(given[0], CliRunner().invoke(granulo, given)) for given in json.loads(sys.argv[1])]
print(json.dumps({name: str(result.exception) for name, result in results if result.exit_code}))
"""


def test_every_arrangement_is_refused_or_has_the_worker_write_to_none_of_them():
    lists = [[], ["a"], ["b"], ["a", "b"], ["granulo.events"], ["granulo-models-history"]]
    allowed = 0
    for *names, sources, labels, is_writable in product(
        [None, "a", "b", "granulo.alerts"], *[[None, "a", "b"]] * 5, lists, lists, [False, True]
    ):
        topics = dict(zip(ROLES, names, strict=True))
        topics |= {"sources": sources, "labels": labels, "events_writable": is_writable}
        own = {*sources, *labels, None if is_writable else topics["events"]}
        with suppress(PipelineError):
            rights = needed_rights(WorkerSettings(topics=topics))
            assert not any("WRITE" in rights.get(name, ()) for name in own), topics
            allowed += 1
    assert allowed > 100


@pytest.mark.parametrize(
    "given",
    [
        "events={}.orders",
        "labels={}.outcomes",
        "sources={}.orders labels={}.outcomes events={}.named events_writable=true",
    ],
)
def test_every_command_leaves_them_as_they_are(deployment, given):
    prefix, is_in_place = deployment.prefix, given.startswith("events")
    orders, _, more = own = [f"{prefix}.{name}" for name in ("orders", "outcomes", "more")]
    events = [as_bytes(event) for event in two_classes(600)]
    for topic, values in zip(own, (events, [b'{"id": 1, "label": "a"}'], events[:1]), strict=True):
        deployment.create_topic(topic)
        deployment.send(values, key=prefix.encode(), topic=topic)
    before = list(map(deployment.records, own))
    deployment.flags += [f"--set=topics.{one.format(prefix)}" for one in given.split()]
    deployment.flags += ["--set=topics.partitions=1"]
    if given.startswith("labels"):
        deployment.create_topic(deployment.events)
        deployment.send(events, key=prefix.encode())

    worker = deployment.worker()
    relay, log = deployment.start("relay", more, "--set=relay_group=" + more)
    worker.reaches("granulo_events_total", 600 if is_in_place else 601).stop()
    commands = "check", "streams", "tail --no-follow", f"backtest kafka:{orders}"
    commands += "snapshots {}", "rules {}", "export {} saved", "produce synthetic:sea --limit=5"
    commands += "pause {}", "resume {}", "rollback {} --to=1 --yes", "reset {} --yes"
    each = [[*command.format(prefix).split(), *deployment.flags] for command in commands]
    failed = orjson.loads(
        subprocess.check_output([sys.executable, "-c", RUN_EACH, orjson.dumps(each)])
    )

    assert list(map(deployment.records, own)) == before
    assert list(failed) == WRITERS * is_in_place, failed
    if is_in_place:
        assert wait_for(relay.poll, "the relay") == 1
        assert all("topics.events_writable" in said for said in (*failed.values(), log.read_text()))


@pytest.mark.parametrize("role", ["labels", "sources"])
def test_nothing_is_copied_into_a_topic_that_is_read_in_place(deployment, role):
    orders, other = f"{deployment.prefix}.orders", f"{deployment.prefix}.other"
    for topic in (orders, other):
        deployment.create_topic(topic)
    deployment.send([b'{"id": 1, "label": "a"}'], topic=other)
    worker = deployment.worker(f"--set=topics.events={orders}", f"--set=topics.{role}={other}")
    assert "List it in topics.sources instead" in worker.failure()
    assert deployment.records(orders) == []
