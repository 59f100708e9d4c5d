"""Workers with old and new settings in one group."""

import asyncio
import threading
from collections import Counter
from itertools import count

import pytest

from granulo.cli.settings import load_settings
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.changelog import stored_streams
from granulo.pipeline.storage.model_files import that_fit
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.worker import rollout
from granulo.pipeline.worker.settings import WorkerSettings
from harness.processes import wait_for
from tests.support.processing import Driver, as_bytes, two_classes
from tests.support.tools import backtest_predictions

OLD = WorkerSettings(model=["egnn"], labels={"wait": "1.5h"}, decision={"class": "a"}, fields={})
NEW = OLD.model_copy(update={"model": ["fmm", "egnn"]})
BACK = OLD.model_copy(update={"model": ["egnn", "fmm"]})


class Group:
    """One partition, which its members take in turn."""

    def __init__(self, monkeypatch):
        self.members, self.adopted = [], None
        self.parts = Driver(model=["egnn"]).send(*two_classes(20)).snapshot()
        monkeypatch.setattr(
            rollout, "fingerprints_in_group", lambda _: [s.fingerprint for s in self.members]
        )

    def take(self, worker, members):
        def restore(settings):
            self.settings = settings
            (processor := Processor(settings)).restore(self.parts)
            return processor

        self.members = members
        worker.note_rebalance()
        processor, adopted = asyncio.run(worker.open(self.adopted, restore))
        self.adopted = rollout.Adopted.read(adopted.as_part())
        self.parts |= processor.take_changes()
        return [model.name for model in processor.streams["s"].models]


def test_an_old_worker_runs_with_the_new_settings_while_a_new_one_is_there(monkeypatch, caplog):
    group, old = Group(monkeypatch), rollout.Rollout(OLD)
    assert group.take(old, [OLD]) == ["egnn"]
    assert group.take(rollout.Rollout(NEW), [OLD, NEW]) == ["fmm", "egnn"]
    assert group.take(old, [OLD, NEW]) == ["fmm", "egnn"]
    assert (group.settings.labels, group.settings.paths) == (NEW.labels, NEW.paths)
    assert not asyncio.run(old.has_ended(group.adopted))

    assert group.take(old, [OLD]) == ["fmm", "egnn"]
    assert "--retire fmm" in caplog.text
    with pytest.raises(PipelineError, match="--retire fmm"):
        group.take(rollout.Rollout(OLD), [OLD])


def test_an_update_that_is_taken_back_ends_no_worker_that_was_running(monkeypatch):
    group, old = Group(monkeypatch), rollout.Rollout(OLD)
    group.take(old, [OLD])
    group.take(rollout.Rollout(NEW), [OLD, NEW])
    assert group.take(old, [OLD]) == ["fmm", "egnn"]


def test_a_warm_start_that_the_newer_settings_rule_out_is_left_out():
    saved = {"*": {"main": saved_model(Driver(model=["egnn"]).send(*two_classes(9)).stream)}}
    assert that_fit(saved, NEW) == saved
    assert that_fit(saved, NEW.model_copy(update={"models": {"egnn": {"budget": 9}}})) == {}


def test_a_promotion_is_undone_only_once_its_workers_have_gone(monkeypatch):
    group, old = Group(monkeypatch), rollout.Rollout(BACK)
    group.take(old, [BACK])
    group.take(rollout.Rollout(NEW), [BACK, NEW])
    assert group.take(old, [BACK, NEW]) == ["fmm", "egnn"]
    assert group.take(old, [BACK]) == ["egnn", "fmm"]


def test_a_rolling_update_of_three_workers_under_load_adds_a_challenger(deployment):
    partitions, events, done, sent = 6, two_classes(2000), threading.Event(), Counter()
    deployment.create_topic(deployment.events, partitions)
    producer = deployment.producer()

    def load():
        for number in count():
            event = events[number % 2000] | {"id": number}
            key, partition = f"s{number % 12}", number % partitions
            producer.send(deployment.events, as_bytes(event), key.encode(), partition=partition)
            sent[key] += 1
            if number % 12 == 0 and done.wait(0.05):
                return

    def settle():
        for worker in workers:
            before = worker.ready().total("granulo_checkpoints_total")
            worker.reaches("granulo_checkpoints_total", before + 1)

    workers = [deployment.worker("--model=ensemble") for _ in range(3)]
    (loading := threading.Thread(target=load, daemon=True)).start()
    settle()
    for _ in range(3):
        workers.append(deployment.worker("--model=ensemble", "--model=egnn").ready())
        settle()
        workers.pop(0).stop()
    settle()
    done.set()
    loading.join()
    producer.flush()
    published = deployment.outputs("predictions", sent.total())
    for worker in workers:
        worker.stop()

    settings = load_settings({"broker": deployment.broker, "prefix": deployment.prefix})
    streams = list(stored_streams(settings))
    assert {stream.name: stream.events for stream in streams} == sent
    for stream in streams:
        own, challenger = stream.models.scores.totals[:2, 0]
        assert own == stream.events > challenger > 0
    unbroken = backtest_predictions(f"kafka:{deployment.events}", *deployment.flags)
    assert sorted(unbroken, key=lambda p: (p["partition"], p["offset"])) == published


def test_an_old_worker_that_comes_back_amid_an_update_undoes_nothing(deployment):
    def send():
        for partition in (0, 1):
            deployment.send(map(as_bytes, two_classes(50)), b"s%d" % partition, partition)

    deployment.create_topic(deployment.events, partitions=2)
    send()
    deployment.worker("--model=egnn").reaches("granulo_events_total", 100).stop()
    new = deployment.worker("--model=fmm", "--model=egnn").reaches("granulo_checkpoints_total", 1)
    old = deployment.worker("--model=egnn").ready()
    assert "newer settings" in old.log
    send()
    assert Counter(p["model"] for p in deployment.outputs("predictions", 200))["fmm"] == 100
    new.stop()
    wait_for(lambda: old.log.count("--retire fmm") >= 2, "both partitions to come to it")
    old.ready().stop()
