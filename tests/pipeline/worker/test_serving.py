"""From `produce`, through Apache Kafka and the worker, to the predictions of `backtest`."""

import socket
import sys

import psutil
from kafka import OffsetAndMetadata, TopicPartition

from granulo.pipeline.storage.checkpoints import load_checkpoint, snapshot_parts
from granulo.pipeline.storage.journal import is_journal
from harness.processes import running, wait_for
from tests.support.deployment import QUICK, as_in_backtest
from tests.support.processing import as_bytes, two_classes
from tests.support.tools import backtest_predictions, json_lines

SOURCES = {"digits": ["uci:digits"], "drift": ["synthetic:rotating-gaussians", "--limit", 12000]}
TOTAL = 1797 + 12000
EVENTS = [as_bytes(event) for event in two_classes(30)]
SNAPSHOTS_ONLY_WHEN_IDLE = """
from granulo.cli.main import main
from granulo.pipeline.worker import manager, storing
manager.IDLE_SECONDS, storing.TIME_SHARE = 3, 0
main()
"""


def assert_equal_to_backtest(deployment):
    published = deployment.outputs("predictions", TOTAL)
    assert len(published) == TOTAL
    for name, source in SOURCES.items():
        own = [prediction for prediction in published if prediction["stream"] == name]
        assert as_in_backtest(own) == backtest_predictions(*source, "--stream", name)


def test_every_prediction_equals_the_backtests(deployment):
    for name, source in SOURCES.items():
        assert deployment.run("produce", *source, "--stream", name).stdout == f"{name}\n"
    worker = deployment.worker()
    assert_equal_to_backtest(deployment)
    worker.stop()
    assert len(deployment.records(f"{deployment.prefix}.predictions")) == TOTAL
    offsets = deployment.admin.list_group_offsets(deployment.prefix)[deployment.prefix]
    assert sum(committed.offset for committed in offsets.values()) == TOTAL


def test_so_it_does_after_a_kill_midway(deployment):
    worker = deployment.worker("--set", "checkpoint_seconds=1").ready()
    for (name, source), rate in zip(SOURCES.items(), (200, 1400), strict=True):
        deployment.start("produce", *source, "--stream", name, "--rate", rate)
    wait_for(lambda: len(worker.samples("granulo_events_total")) == 2, "both streams")
    worker.reaches("granulo_checkpoints_total", worker.total("granulo_checkpoints_total") + 2)
    worker.reaches("granulo_events_total", worker.total("granulo_events_total") + 300)
    worker.process.kill()

    successor = deployment.worker()
    assert_equal_to_backtest(deployment)
    assert 0 < successor.total("granulo_events_total") < TOTAL


def test_sigterm_stores_everything_so_that_nothing_is_repeated(deployment):
    worker = deployment.worker("--set", "checkpoint_seconds=3600").ready()
    deployment.start("produce", "synthetic:sea", "--limit", 3000, "--rate", 1000)
    worker.reaches("granulo_events_total", 500).stop()
    successor = deployment.worker()
    deployment.outputs("predictions", 3000)
    successor.ready().stop()
    assert len(deployment.records(f"{deployment.prefix}.predictions")) == 3000


def test_a_large_snapshot_is_restored_and_moved_group_offsets_change_nothing(deployment):
    def group_offsets():
        commits = deployment.admin.list_group_offsets(deployment.prefix)[deployment.prefix]
        return [commit.offset for _, commit in sorted(commits.items())]

    deployment.create_topic(deployment.events, partitions=2)
    worker = deployment.worker()
    waiting = [{"id": n, "features": [n / 7] * 200} for n in range(4000)]
    deployment.send(map(as_bytes, waiting), key=b"large", partition=0)
    deployment.send(EVENTS[:10], partition=1)
    wait_for(lambda: worker.total("granulo_state_bytes") > 6e6, "several record limits of state")
    worker.reaches("granulo_events_total", 4010).stop()

    deployment.send([as_bytes({"id": 0, "label": "late"})], key=b"large", partition=0)
    deployment.send(EVENTS[10:], partition=1)
    moved = {TopicPartition(deployment.events, p): at for p, at in enumerate([0, 25])}
    deployment.admin.alter_group_offsets(
        deployment.prefix, {tp: OffsetAndMetadata(at, "", -1) for tp, at in moved.items()}
    )
    worker = deployment.worker()
    wait_for(lambda: group_offsets() == [4001, 30], "the group's offsets to be put right")
    assert len(deployment.records(f"{deployment.prefix}.predictions")) == 4030
    assert [a for a in deployment.outputs("alerts") if a.get("class") == "late"]
    assert "partition 0 was moved to 0, but its models have learned up to 4000" in worker.log
    assert "partition 1 was moved to 25, but its models have learned up to 10" in worker.log


def test_a_bad_record_is_dead_lettered_and_the_next_is_served(deployment):
    worker = deployment.worker().ready()
    deployment.send(
        [b"{", b"[]", b"\xff", None, b'{"features": {"x": 1e99}}', b"x" * 1_000_001, EVENTS[0]]
    )
    assert [prediction["offset"] for prediction in deployment.outputs("predictions", 1)] == [6]
    deployment.outputs("dead-letters", 6)
    letters = json_lines(deployment.run("tail", "dead-letters", "--no-follow").stdout)
    assert [letter["offset"] for letter in letters] == [0, 1, 2, 3, 4, 5]
    assert letters[4]["reason"] == "feature 'x' is 1e+99 (limits.magnitude is 1e+30)"
    assert worker.total("granulo_dead_letters_total") == 6


def test_from_latest_skips_history_once_and_only_for_a_new_group(deployment):
    deployment.create_topic(deployment.events)
    deployment.send(EVENTS[:10])
    deployment.worker("--from", "latest").ready().stop()
    deployment.send(EVENTS[10:])
    deployment.worker("--from", "latest")
    assert [p["offset"] for p in deployment.outputs("predictions", 20)] == list(range(10, 30))


def test_a_key_on_two_partitions_is_served_on_both_and_reported(deployment):
    worker = deployment.worker().ready()
    for partition in (0, 1):
        deployment.send(EVENTS, partition=partition)
    assert len(deployment.outputs("predictions", 60)) == 60
    assert worker.total("granulo_split_streams") == 1
    wait_for(lambda: "Key 's' has reached more than one partition" in worker.log, "the warning")


def test_a_second_worker_takes_over_streams_with_their_gauges(deployment):
    first, events = deployment.worker().ready(), [as_bytes(e) for e in two_classes(200)]
    for partition in range(4):
        deployment.send(events[:100], key=b"s%d" % partition, partition=partition)
    first.reaches("granulo_events_total", 400)
    second = deployment.worker().ready()
    for partition in range(4):
        deployment.send(events[100:], key=b"s%d" % partition, partition=partition)

    published = deployment.outputs("predictions", 800)
    (deployment.folder / "s.jsonl").write_bytes(b"\n".join(events))
    expected = backtest_predictions("s.jsonl")
    assert [p | {"stream": "s"} for p in as_in_backtest(published)] == expected * 4
    owned = [{s.labels["stream"] for s in w.samples("granulo_granules")} for w in (first, second)]
    assert sorted(map(len, owned)) == [2, 2]
    assert not owned[0] & owned[1]


def test_aborted_records_are_never_learned(deployment):
    deployment.create_topic(deployment.events)
    worker = deployment.worker().ready()
    producer = deployment.producer(transactional_id=deployment.prefix)
    producer.init_transactions()
    for number, event in enumerate(EVENTS[:9]):
        producer.begin_transaction()
        producer.send(deployment.events, event, b"s").get(30)
        (producer.abort_transaction if number % 2 else producer.commit_transaction)()
    assert [p["id"] for p in deployment.outputs("predictions", 5)] == ["0", "2", "4", "6", "8"]
    wait_for(lambda: worker.total("granulo_lag_records") == 0, "the last marker to be passed")


def test_input_that_expired_unread_is_reported_and_the_rest_is_served(deployment):
    deployment.create_topic(deployment.events)
    deployment.worker().ready().stop()
    deployment.send(EVENTS)
    deployment.admin.delete_records({TopicPartition(deployment.events, 0): 12})
    worker = deployment.worker().reaches("granulo_events_total", 18)
    assert worker.total("granulo_expired_offsets_total") == 12
    assert "Kafka deleted 12 offsets" in worker.log


def test_only_the_metrics_port_listens_and_only_on_loopback(deployment):
    worker = deployment.worker().ready()
    connections = psutil.Process(worker.process.pid).net_connections()
    listening = [(c.family, *c.laddr) for c in connections if c.status == psutil.CONN_LISTEN]
    assert listening == [(socket.AF_INET, "127.0.0.1", worker.port)]
    assert worker.get("/healthz") == "ok\n"


def test_a_fleets_snapshots_catch_up_with_its_journal_when_the_input_stops(deployment):
    def has_every_snapshot():
        log = {r.key.decode(): r.value for r in deployment.records(deployment.changelog)}
        checkpoint = load_checkpoint({key: value for key, value in log.items() if value})
        parts = checkpoint.parts if checkpoint else {}
        return len(snapshot_parts(parts)) == 40 and not any(map(is_journal, parts))

    deployment.create_topic(deployment.events)
    producer = deployment.producer()
    for number in range(40):
        producer.send(deployment.events, EVENTS[0], b"s%d" % number)
    producer.flush()
    command = [sys.executable, "-c", SNAPSHOTS_ONLY_WHEN_IDLE, "worker", *deployment.flags, *QUICK]
    with running(command, deployment.folder / "worker.log"):
        deployment.outputs("predictions", 40)
        wait_for(has_every_snapshot, "the snapshots")
    assert any(b"/journal" in record.key for record in deployment.records(deployment.changelog))
