"""Running a deployment: its history, its stored streams, and labels from elsewhere."""

import random
from pathlib import Path

import orjson

from harness.processes import wait_for
from tests.support.deployment import as_in_backtest
from tests.support.processing import answer, as_bytes, question, two_classes
from tests.support.tools import backtest_predictions, granulo, json_lines

EVENTS = two_classes(400)


def write_events(name, events):
    Path(name).write_bytes(b"\n".join(map(as_bytes, events)))
    return name


def stored(deployment):
    return {s["stream"]: s for s in orjson.loads(deployment.run("streams", "--json").stdout)}


def test_a_backtest_of_the_topic_gives_what_the_worker_published(deployment):
    deployment.create_topic(deployment.events, partitions=2)
    for partition in (0, 1):
        deployment.send([b"{", *map(as_bytes, EVENTS)], key=b"s%d" % partition, partition=partition)
    worker = deployment.worker()
    published = deployment.outputs("predictions", 800)
    worker.stop()
    groups = {group["group_id"] for group in deployment.admin.list_groups()}

    def replayed(bounds=""):
        result = backtest_predictions(f"kafka:{deployment.events}{bounds}", *deployment.flags)
        return sorted(
            result, key=lambda prediction: (prediction["partition"], prediction["offset"])
        )

    assert replayed() == published
    assert [p["offset"] for p in replayed(",key=s1,start=10,end=13")] == [10, 11, 12]
    assert len(replayed(",partition=0,start=2001-01-01,end=2999-01-01")) == 400
    assert {group["group_id"] for group in deployment.admin.list_groups()} == groups


def test_promoting_a_challenger_loses_no_state_and_a_reset_loses_it_all(deployment):
    deployment.create_topic(deployment.events)
    deployment.send(map(as_bytes, EVENTS[:200]))
    deployment.worker("--model", "egnn", "--model", "fmm").reaches(
        "granulo_events_total", 200
    ).stop()
    deployment.send(map(as_bytes, EVENTS[200:]))
    promoted = "--model", "fmm", "--model", "egnn"
    worker = deployment.worker(*promoted).reaches("granulo_events_total", 200)

    # Of the topic, since the alarms remember the records' times.
    topic = f"kafka:{deployment.events}"
    expected = backtest_predictions(topic, *deployment.flags, *promoted, "--save", "unbroken")
    assert deployment.outputs("predictions", 400)[200:] == expected[200:]
    wait_for(lambda: stored(deployment)["s"]["events"] == 400, "a checkpoint")
    deployment.run("export", "s", "exported")
    assert Path("exported").read_bytes() == Path("unbroken").read_bytes()
    assert deployment.run("rules", "s").stdout == granulo("rules", "unbroken").stdout != ""
    assert "fmm *" in deployment.run("streams").stdout

    deployment.run("reset", "s", input="n\n", fails=True)
    deployment.run("reset", "s", "--yes")
    deployment.send([as_bytes(EVENTS[0])])
    assert deployment.outputs("predictions", 401)[-1]["prediction"] is None
    worker.stop()
    assert stored(deployment)["s"]["events"] == 1


def test_a_saved_model_warm_starts_a_stream(deployment):
    granulo("backtest", write_events("history.jsonl", EVENTS[:300]), "--save", "model")
    deployment.worker("--set", "warm_start.s=model")
    deployment.run("produce", write_events("live.jsonl", EVENTS[300:]), "--stream", "s")
    unbroken = backtest_predictions(write_events("s.jsonl", EVENTS))[300:]
    published = as_in_backtest(deployment.outputs("predictions", 100))
    assert published == [
        prediction | {"offset": offset} for offset, prediction in enumerate(unbroken)
    ]


def test_labels_delayed_reordered_and_repeated_across_a_kill_score_as_in_a_backtest(deployment):
    chance, events = random.Random(0), two_classes(2000)
    timed = [(number, question(event)) for number, event in enumerate(events)]
    timed += [
        (number + chance.uniform(0.1, 300), answer(event))
        for number, event in enumerate(events)
        for _ in range(chance.choice([0, 1, 1, 2]))
    ]
    records = [record for _, record in sorted(timed, key=lambda pair: pair[0])]

    worker = deployment.worker("--set", "checkpoint_seconds=1").ready()
    deployment.send(map(as_bytes, records[:1500]))
    worker.reaches("granulo_checkpoints_total", 2)
    deployment.send(map(as_bytes, records[1500:2500]))
    worker.reaches("granulo_events_total", sum("features" in record for record in records[:2500]))
    worker.process.kill()
    deployment.send(map(as_bytes, records[2500:]))
    deployment.worker()

    result = granulo("backtest", write_events("s.jsonl", records), "--json", "--predictions", "p")
    assert as_in_backtest(deployment.outputs("predictions", 2000)) == json_lines(
        Path("p").read_text()
    )
    ((name, expected),) = orjson.loads(result.stdout)["models"].items()
    wait_for(
        lambda: stored(deployment)["s"]["models"][name]["scored"] == expected["scored"],
        "the labels",
    )
    assert stored(deployment)["s"]["models"][name]["accuracy"] == expected["accuracy"]


def test_the_relay_merges_a_users_topics_in_order_of_time(deployment):
    orders, outcomes = f"{deployment.prefix}.orders", f"{deployment.prefix}.outcomes"
    deployment.create_topic(orders, partitions=3)
    deployment.create_topic(outcomes, partitions=2)
    producer, events = deployment.producer(), two_classes(3000)
    for number, event in enumerate(events):
        key, time = event["id"].encode(), 1_700_000_000_000 + 10 * number
        order = {"order": {"ref": event["id"]}, "basket": event["features"]}
        outcome = {"order": {"ref": event["id"]}, "result": event["label"]}
        producer.send(orders, as_bytes(order), key, timestamp_ms=time)
        producer.send(outcomes, as_bytes(outcome), key, timestamp_ms=time + 55)
    producer.flush()

    relay, _ = deployment.start("relay", orders, outcomes)
    settings = "fields.id=order.ref", "fields.label=result", "stream_per=partition"
    worker = deployment.worker(*(word for setting in settings for word in ("--set", setting)))
    worker.reaches("granulo_labels_total", 3000)
    assert len(worker.samples("granulo_granules")) == 4
    assert min(s.value for s in worker.samples("granulo_kappa")) > 0.9
    assert round(worker.total("granulo_label_delay_seconds_total")) == 3000 * 55 / 1000

    relay.terminate()
    assert relay.wait(30) == 0
    group = f"{deployment.prefix}-relay"
    assert sum(c.offset for c in deployment.admin.list_group_offsets(group)[group].values()) == 6000


def test_produce_sends_several_streams_at_the_events_own_pace(deployment):
    write_events("timed.jsonl", [event | {"ts": 1e9 + n} for n, event in enumerate(EVENTS[:5])])
    result = deployment.run(
        "produce", "timed.jsonl", "--speed", 100, "--streams", 2, "--stream", "s"
    )
    assert result.stdout.split() == ["s-1", "s-2"]
    assert (
        sorted(record.key for record in deployment.records(deployment.events))
        == [b"s-1"] * 5 + [b"s-2"] * 5
    )
    assert (
        "--speed needs"
        in deployment.run("produce", "synthetic:sea", "--speed", 2, fails=True).stderr
    )
