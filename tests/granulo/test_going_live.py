"""From a backtest or from Python to a worker, with the events that still wait for labels."""

import pickle
from datetime import UTC, datetime
from pathlib import Path

import orjson
import pandas as pd
import pytest

import granulo
from granulo.cli.settings import load_settings
from granulo.pipeline.storage.changelog import stored_streams
from granulo.pipeline.storage.model_files import saved_file
from harness.processes import wait_for
from tests.support import tools
from tests.support.outcomes import BY_MACHINE, SETTINGS, answers, factory, live, reading
from tests.support.processing import Driver, as_bytes

FLAGS = "--set=labels.wait=2h", "--set=labels.default=ok"
TICKETS = "--set=labels.horizon=30m", "--set=label_fields.entity=machine"


def write(name, records):
    Path(name).write_bytes(b"".join(as_bytes(record) + b"\n" for record in records))


def play(model, records):
    """Return the probabilities of the events."""
    found = []
    for record in records:
        time = datetime.fromtimestamp(record.get("ts", 0), UTC)
        if "features" in record:
            found.append(model.process_one(record["features"] | {"at": time}, record.get("id")))
        elif "entity" in record:
            model.label_entity(record["entity"], record["label"], time)
        else:
            model.label_one(record["id"], record["label"])
    return [one["probabilities"] for one in found]


@pytest.mark.parametrize("way", SETTINGS)
def test_python_takes_each_kind_of_label_as_a_worker_does_across_a_file_and_a_pickle(way):
    records, settings = list(factory(way, 600)), SETTINGS[way]
    found = play(model := granulo.Classifier(**settings), records[:300])
    model.save("m.granulo")
    found += play(model := granulo.load("m.granulo", **settings), records[300:500])
    found += play(pickle.loads(pickle.dumps(model)), records[500:])
    assert found == [one["probabilities"] for one in Driver(**settings).send(*records).predictions]


def test_the_calls_say_how_many_events_they_found():
    labels = {"horizon": "1h", "unknown": [-1]}
    model = granulo.Classifier(label_fields=BY_MACHINE, labels=labels)
    for hour, machine in ((8, 7), (9, 7), (9, 8), (10, 7)):
        model.process_one(
            {"machine": machine, "at": datetime(2026, 3, 1, hour)}, f"{hour}/{machine}"
        )
    assert model.label_entity(7, True, "2026-03-01 09:00") == 2
    assert model.label_entity(9, True, pd.Timestamp("2026-03-01 09:00")) == 0
    assert model.label_one("10/7", -1)
    assert model.classes == [True]
    for bad in ((None, True, 0), (7, None, 0), (7, True, "soon"), (7, True, None), ([7], True, 0)):
        with pytest.raises(ValueError, match="entity"):
            model.label_entity(*bad)
    with pytest.raises(ValueError, match=r"needs label_fields\.entity and labels\.horizon"):
        granulo.Classifier().label_entity(7, True, 0)
    with pytest.raises(ValueError, match="label_fields is for records"):
        granulo.Classifier(label_fields={"id": "ref"})


def test_a_file_opens_with_no_settings_and_warns_only_if_it_then_learns():
    only_failures = (one for one in factory("default") if one.get("label") != "ok")
    Path("m.granulo").write_bytes(
        saved_file(Driver(**SETTINGS["default"]).send(*only_failures).stream)
    )
    model = granulo.load("m.granulo")
    assert model.predict_one({"heat": 80}) == "fail"
    with pytest.warns(UserWarning, match=r"waiting events were left out.*labels\.wait") as caught:
        assert not model.label_one(899, "fail")
    assert caught[0].filename == __file__
    model.label_one(898, "fail")


def test_a_model_that_has_learned_a_default_does_not_abstain_without_one():
    records = [one for one in factory("default") if one.get("label") != "ok"]
    driver = Driver(**SETTINGS["default"]).send(*records, *(reading(n) for n in range(900, 1100)))
    assert granulo.Classifier.from_bytes(saved_file(driver.stream)).predict_one({"heat": 80})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"entities": ["crad"]}, "entities names 'crad'"),
        ({"aggregates": {"a": {"by": "crad", "take": "count"}}}, "aggregates.a names 'crad'"),
        ({"aggregates": {"a": {"by": "card", "of": "sum", "take": "sum"}}}, "a names 'sum'"),
        ({"label_fields": {"entity": "crad"}, "labels": {"horizon": "1h"}}, "entity names 'crad'"),
    ],
)
def test_learn_many_warns_once_of_a_name_that_is_no_column(settings, message):
    model, rows = granulo.Classifier(**settings), pd.DataFrame({"card": ["a", "b"], "x": [1, 2]})
    with pytest.warns(UserWarning, match=message) as caught:
        model.learn_many(rows, [0, 1])
    assert [warning.filename for warning in caught] == [__file__]
    model.learn_many(rows, [0, 1])


def test_a_python_backtests_model_has_the_waiting_events_of_a_table():
    events = [one for one in factory("default", 300) if "features" in one]
    frame = pd.DataFrame(one["features"] | {"id": one["id"], "ts": one["ts"]} for one in events)
    frame = frame.assign(ts=pd.to_datetime(frame["ts"], unit="s"), label=frame["heat"] > 62)
    result = granulo.backtest(frame, labels={"wait": "2h", "default": False})
    result.model.save("m.granulo")
    worker = Driver(labels={"wait": "2h", "default": False})
    worker.starting_from(Path("m.granulo").read_bytes())
    assert worker.apply(live([{"id": 299, "label": "new"}])).outcomes == {"corrected": 1}


@pytest.mark.slow
def test_a_backtest_goes_on_from_a_saved_one():
    records = list(factory("default"))
    write("first.jsonl", records[:600])
    write("rest.jsonl", records[600:])
    tools.granulo("backtest", "first.jsonl", *FLAGS, "--save=m")
    more = "--set=warm_start.rest=m", "--report=r.html", "--json", "--predictions=out"
    summary = orjson.loads(tools.granulo("backtest", "rest.jsonl", *FLAGS, *more).stdout)
    found = tools.json_lines(Path("out").read_text())
    whole = Driver(**SETTINGS["default"]).send(*records)
    assert summary["events"] == len(found)
    assert answers(found) == answers(whole.predictions[-len(found) :])


@pytest.mark.kafka
def test_a_worker_goes_on_from_a_backtest_and_from_its_own_export(deployment):
    by_id, tickets = list(factory("default")), list(factory("tickets"))
    records = by_id[:900] + [one for one in tickets if one["ts"] > reading(700)["ts"]]
    cut = 1 + max(at for at, one in enumerate(records[:-80]) if "features" in one)
    whole = Driver(**SETTINGS["tickets"]).send(*records)
    write("first.jsonl", records[:600])
    tools.granulo("backtest", "first.jsonl", *FLAGS, *TICKETS, "--save=m")
    deployment.flags += [*FLAGS, *TICKETS]
    deployment.create_topic(deployment.events)
    deployment.send(map(as_bytes, records[600:cut]))
    deployment.worker("--set=warm_start.s=m").ready()
    events = sum("features" in one for one in records[:cut])
    settings = load_settings({"broker": deployment.broker, "prefix": deployment.prefix})
    wait_for(lambda: [s for s in stored_streams(settings) if s.events == events], "the checkpoint")
    deployment.run("export", "s", "exported")
    deployment.run("reset", "s", "--from=exported", "--yes")
    deployment.send(map(as_bytes, records[cut:]))
    count = sum("features" in one for one in records[600:])
    live, unbroken = deployment.outputs("predictions", count), whole.predictions[-count:]
    for one in (*live, *unbroken):
        del one["version"]  # which counts the reset
    assert answers(live) == answers(unbroken)
