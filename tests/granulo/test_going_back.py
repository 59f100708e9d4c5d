"""Snapshots, rollbacks, resets and pauses, on a real broker."""

import html
import random
import re
import time
from operator import itemgetter
from pathlib import Path

import orjson

from granulo.cli.settings import load_settings
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage import changelog
from granulo.pipeline.storage.changelog import find_stream, stored_streams
from granulo.pipeline.storage.model_files import read_model_file
from granulo.pipeline.storage.snapshots import saved_model
from harness.processes import wait_for
from tests.support.processing import Driver, answer, as_bytes, question, two_classes
from tests.support.tools import backtest_predictions, granulo


def noisy(count, seed):
    chance = random.Random(seed)
    for number in range(count):
        x, y = chance.random(), chance.random()
        label = "ab"[x + y + chance.gauss(0, 0.1) > 1]
        yield {"id": f"{seed}-{number}", "features": {"x": x, "y": y}, "label": label}


def settings_of(deployment):
    return load_settings({"broker": deployment.broker, "prefix": deployment.prefix})


def stored(deployment, events, name="s"):
    def found():
        streams = stored_streams(settings_of(deployment))
        return [s for s in streams if (s.name, s.events) == (name, events)]

    return wait_for(found, f"{events} events to be stored")[0]


def test_a_rollback_undoes_5000_poisoned_labels_and_can_be_undone(deployment):
    probe, sent = list(noisy(1000, seed=2)), []

    def send(events):
        sent.extend(events := list(events))
        deployment.send(map(as_bytes, events))

    def accuracy():
        send(map(question, probe))
        made = deployment.outputs("predictions", len(sent))[-len(probe) :]
        return sum(p["prediction"] == e["label"] for p, e in zip(made, probe, strict=True)) / 1000

    def versions():
        return orjson.loads(deployment.run("snapshots", "s", "--json").stdout)

    deployment.create_topic(deployment.events, partitions=2)
    worker = deployment.worker().ready()
    send(noisy(5000, seed=0))
    healthy = accuracy()
    began = time.time()
    send(e | {"label": "ba"[e["label"] == "b"]} for e in noisy(5000, seed=1))
    assert accuracy() < 0.2 < 0.85 < healthy
    stored(deployment, len(sent))
    assert "no version that old" in deployment.run("rollback", "s", "--to=9d", fails=True).stderr

    deployment.run("rollback", "s", "--to", began, "--yes")
    deployment.send(map(as_bytes, map(answer, probe[:10])))
    assert abs(accuracy() - healthy) <= 0.01
    assert stored(deployment, len(sent)).outcomes["joined"] == 10
    (undo,) = [version for version in versions() if version["before"] == "rollback"]
    assert undo["time"] in deployment.run("snapshots", "s").stdout
    deployment.run("rollback", "s", "--to", undo["version"], input="y\n")
    assert accuracy() < 0.2
    worker.stop()
    replayed = backtest_predictions(f"kafka:{deployment.events}", *deployment.flags)
    assert replayed == deployment.outputs("predictions")


def test_a_rollback_to_a_time_leaves_out_a_later_backfill_with_old_timestamps(deployment):
    deployment.create_topic(deployment.events)
    deployment.worker().ready()
    deployment.send(map(as_bytes, noisy(600, seed=0)))
    stored(deployment, 600)
    began, producer = time.time(), deployment.producer()
    for event in noisy(2000, seed=1):
        wrong = as_bytes(event | {"label": "ba"[event["label"] == "b"]})
        producer.send(deployment.events, wrong, b"s", timestamp_ms=1_700_000_000_000)
    stored(deployment, 2600)
    good, *_, bad = orjson.loads(deployment.run("snapshots", "s", "--json").stdout)
    for when in (began, good["time"]):
        said = deployment.run("rollback", "s", "--to", when, "--yes").stderr
        assert f"after {good['events']} events" in said
    assert good["events"] <= 600
    assert bad["last_record"].startswith("2023-11-14")


def test_a_reset_starts_from_a_file_that_the_worker_never_sees(deployment):
    events = two_classes(300)
    Path("past.jsonl").write_bytes(b"\n".join(map(as_bytes, events)))
    granulo("backtest", "past.jsonl", "--save", "good")
    deployment.create_topic(deployment.events)
    deployment.send(as_bytes(event | {"label": "c"}) for event in events[:40])
    deployment.send([as_bytes(event) for event in events[:100]], key=b"other")
    worker = deployment.worker().ready()
    stored(deployment, 100, "other")

    deployment.run("pause", "s")
    deployment.run("reset", "s", "--yes", "--set", "warm_start.s=good")
    _, good = read_model_file(Path("good"), "s", ProcessorSettings())
    good.models.clear_recent_scores()
    assert saved_model(stored(deployment, 300)) == saved_model(good)
    assert worker.total("granulo_paused") == 1
    assert "s (paused)" in deployment.run("streams").stdout
    deployment.run("resume", "s")
    deployment.run("reset", "other", "--yes", "--remove", "--set", "warm_start.*=good")
    wait_for(lambda: not find_stream(settings_of(deployment), "other", None).stream, "the reset")
    assert "has been reset" in deployment.run("pause", "other", fails=True).stderr
    deployment.run("reset", "other", "--yes", "--from", "good")
    stored(deployment, 300, "other")
    kinds = [alert["type"] for alert in deployment.outputs("alerts")]
    assert kinds[-5:] == ["pause", "reset", "resume", "reset", "reset"]
    Path("copy").write_bytes(Path("good").read_bytes())
    # The file for any stream gives no more than it would at a stream's start.
    deployment.run("reset", "other", "--yes", "--from", "copy", "--set", "warm_start.*=good")
    assert stored(deployment, 0, "other").models.published.learner.counts().held


def test_a_fleet_is_ranked_worst_first(deployment):
    chance, events = random.Random(0), two_classes(200)
    fleet = {
        "random": [event | {"label": chance.choice("ab")} for event in events],
        "noisy": noisy(200, seed=0),
        "<clear>": events,
        "a-new-one": events[:5],
    }
    deployment.create_topic(deployment.events, partitions=2)
    for name, own in fleet.items():
        deployment.send(map(as_bytes, own), key=name.encode())
    deployment.worker().reaches("granulo_events_total", 605).stop()
    listed = orjson.loads(deployment.run("streams", "--json").stdout)
    assert [stream["stream"] for stream in listed] == list(fleet)
    deployment.run("backtest", f"kafka:{deployment.events}", "--report", "fleet.html")
    rows = re.findall(r'<tr><td class="left">(.*?)<td', Path("fleet.html").read_text())
    assert rows == list(map(html.escape, fleet))


def test_one_stream_is_read_alone_unless_another_writer_has_come_between(deployment, monkeypatch):
    deployment.create_topic(deployment.events)
    scans, scan = [], changelog._by_scanning  # noqa: SLF001

    def counted(consumer, tp, *only):
        scans.extend(only)
        return scan(consumer, tp, *only)

    monkeypatch.setattr(changelog, "_by_scanning", counted)

    def check(events):
        deployment.send(map(as_bytes, two_classes(100, seed=events)), key=b"a/b")
        deployment.send([as_bytes(two_classes(1)[0])], key=b"other")
        whole = stored(deployment, events, "a/b")
        found = find_stream(settings_of(deployment), "a/b", None).stream
        assert saved_model(found) == saved_model(whole)

    worker = deployment.worker().ready()
    check(100)
    worker.stop()
    deployment.worker().ready()
    for events in (200, 300, 400):
        check(events)
    stale = next(r for r in deployment.records(deployment.changelog) if b"manifest" in r.key)
    assert not scans
    deployment.send([stale.value], key=stale.key, topic=deployment.changelog)
    assert find_stream(settings_of(deployment), "a/b", None).stream.events == 400
    check(500)
    assert len(scans) == 2


def test_streams_that_are_only_in_the_journal_are_read_and_restored(deployment):
    deployment.create_topic(deployment.events)
    keyed = [(b"s%d" % (n % 300), event) for n, event in enumerate(two_classes(1800))]
    producer, driver = deployment.producer(), Driver()
    for half in (keyed[:900], keyed[900:]):
        for key, event in half:
            producer.send(deployment.events, as_bytes(event), key)
        producer.flush()
        deployment.worker().reaches("granulo_events_total", 900).stop()
        streams = driver.apply(deployment.records(deployment.events)).processor.streams
        found = find_stream(settings_of(deployment), "s299", None).stream
        assert saved_model(found) == saved_model(streams["s299"])
    assert any(b"/journal" in record.key for record in deployment.records(deployment.changelog))
    assert deployment.outputs("predictions", 1800) == sorted(
        driver.predictions, key=itemgetter("offset")
    )
