"""Where the worker stops, with the cause, and leaves the stored models as they are."""

import signal
import struct

import pytest

from granulo.pipeline.storage.envelope import FORMAT_VERSION, MARK
from harness.processes import wait_for
from tests.support.processing import as_bytes, question, two_classes

EVENTS = [as_bytes(event) for event in two_classes(30)]


@pytest.fixture
def trained(deployment):
    deployment.create_topic(deployment.events)
    deployment.send(EVENTS)
    deployment.worker("--model", "egnn").reaches("granulo_events_total", 30).stop()
    return deployment


def assert_refused(deployment, message, *arguments):
    before = deployment.records(deployment.changelog)
    assert message in deployment.worker(*arguments).failure()
    assert deployment.records(deployment.changelog) == before


def test_a_changelog_that_kafka_could_delete_from(deployment):
    deployment.create_topic(deployment.changelog, 4, **{"cleanup.policy": "compact,delete"})
    assert_refused(deployment, "Set cleanup.policy=compact")


def test_check_names_a_changelog_that_would_refuse_a_large_model(deployment):
    configs = {"cleanup.policy": "compact", "max.message.bytes": "100000"}
    deployment.create_topic(deployment.changelog, 4, **configs)
    said = deployment.run("check", fails=True).stdout
    assert f"FIX  Raise max.message.bytes of {deployment.changelog}" in said


def test_a_conflicting_setting(trained):
    assert_refused(trained, "models.egnn.budget is 128, not 9", "--set", "models.egnn.budget=9")


def test_damaged_or_newer_state(trained):
    chunk = [r for r in trained.records(trained.changelog) if b"/journal" in r.key][-1]
    trained.send([chunk.value[:-1]], key=chunk.key, topic=trained.changelog)
    assert_refused(trained, "missing or damaged")

    manifest = [r for r in trained.records(trained.changelog) if r.key.endswith(b"manifest")][-1]
    newer = MARK + struct.pack("<I", FORMAT_VERSION + 1) + manifest.value[len(MARK) + 4 :]
    trained.send([newer], key=manifest.key, topic=trained.changelog)
    assert_refused(trained, "run the release that wrote it")


def test_a_changelog_that_has_lost_only_its_manifest(trained):
    for key in {r.key for r in trained.records(trained.changelog) if r.key.endswith(b"manifest")}:
        trained.send([None], key=key, topic=trained.changelog)
    assert_refused(trained, "but no manifest")


def test_a_budget_too_small_for_the_waiting_events_unless_the_loss_is_allowed(trained):
    trained.send([as_bytes(question(event)) for event in two_classes(10)])
    trained.worker().reaches("granulo_events_total", 10).stop()
    smaller = "--set", "budgets.waiting_events=4"
    assert_refused(trained, "budgets.waiting_events is 4, and it needs 10", *smaller)
    worker = trained.worker(*smaller, "--allow-loss").ready()
    assert worker.total("granulo_waiting_events") == 4
    assert worker.total("granulo_late_labels_total") == 6
    assert "Dropped 6 waiting events" in worker.log


def test_a_recreated_events_topic_while_it_runs_and_at_its_next_start(trained):
    worker = trained.worker().ready()
    worker.process.send_signal(signal.SIGSTOP)  # so that it never sees the new topic short
    trained.admin.delete_topics([trained.events])
    wait_for(lambda: trained.events not in trained.admin.list_topics(), "the deletion")
    trained.create_topic(trained.events)
    trained.send(EVENTS * 2)
    worker.process.send_signal(signal.SIGCONT)
    assert "the topic was recreated" in worker.failure()
    assert_refused(trained, "the topic was recreated")


def test_refused_outputs_are_published_once_the_cause_is_fixed(deployment):
    predictions = f"{deployment.prefix}.predictions"
    deployment.create_topic(deployment.events)
    deployment.create_topic(predictions, **{"max.message.bytes": "100"})
    deployment.send(EVENTS)
    assert f"Kafka did not take records for {predictions}" in deployment.worker().failure()

    deployment.worker("--set", f"topics.predictions={deployment.prefix}.roomy")
    assert len(deployment.outputs("roomy", 30)) == 30


def test_only_the_newcomer_is_refused_when_two_deployments_share_a_prefix(trained):
    healthy = trained.worker().ready()
    trained.create_topic(other := f"{trained.prefix}.other", partitions=3)
    newcomers = [
        trained.worker("--set", f"topics.{role}={other}") for role in ("events", "sources")
    ]
    for newcomer in newcomers:
        assert (
            f"Group {trained.prefix}, of prefix {trained.prefix}, is in use" in newcomer.failure()
        )
    trained.send(EVENTS)
    assert healthy.reaches("granulo_events_total", 30).total("granulo_rebalances_total") == 1


def test_a_session_shorter_than_the_broker_allows(deployment):
    assert "Set session_seconds" in deployment.worker("--set", "session_seconds=2").failure()


def test_the_changelog_grows_with_the_events_topic(trained):
    running = trained.worker().ready()
    trained.admin.create_partitions({trained.events: 3})
    assert "has grown from 1 to 3 partitions. Start the worker again" in running.failure()
    trained.send(EVENTS, key=b"t", partition=2)
    worker = trained.worker().reaches("granulo_events_total", 30)
    wait_for(lambda: len(worker.samples("granulo_granules")) == 2, "the idle stream to be unpacked")
    assert {sample.labels["stream"] for sample in worker.samples("granulo_granules")} == {"s", "t"}
    assert "Grew" in worker.log
