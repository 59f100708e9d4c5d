"""Labels in a table of their own, tables with no label, and columns that `fields` names."""

import random
import tomllib
from datetime import UTC, timedelta
from pathlib import Path

import fastavro
import orjson
import pandas as pd
import pytest

import granulo
from granulo.backtesting.summary import print_summary
from tests.support.machines import HOUR, START, TICKET_SETTINGS, factory, is_failing, write_csv
from tests.support.tools import backtest_predictions
from tests.support.tools import granulo as command

READINGS, TICKETS = factory(200)
OF_TICKETS = tomllib.loads(TICKET_SETTINGS)
BY_ID = """
fields = {id = "ref", ts = "at", ignore = ["note"]}
label_fields = {id = "payment", ts = "known_at", label = "outcome"}
labels = {wait = "2d", default = "ok", unknown = ["blocked"]}
"""
OF_PAYMENTS = tomllib.loads(BY_ID)


def payments_and_outcomes():
    chance, events, labels = random.Random(2), [], []
    for number in range(1200):
        at, amount = START + number * HOUR / 4, round(chance.uniform(1, 100), 2)
        shop = chance.choice("abc")
        events.append(
            {"ref": f"p{number}", "at": at, "amount": amount, "shop": shop, "note": amount}
        )
        if amount > 80:
            known_at = at + chance.randint(1, 30) * HOUR + timedelta(seconds=number % 2 * number)
            outcome = "blocked" if amount > 97 else "fraud"
            labels.append({"payment": f"p{number}", "known_at": known_at, "outcome": outcome})
    labels.append({"payment": "stray", "known_at": START + HOUR, "outcome": "fraud"})
    return events, labels


PAYMENTS, OUTCOMES = payments_and_outcomes()


def run(events, labels, settings, **more):
    settings = settings | {"labels": settings.get("labels", {}) | {"table": labels}}
    events = events if isinstance(events, str) else write_csv("events.csv", events)
    return granulo.backtest(events, predictions=True, **settings | more)


def write_lines(name, rows):
    Path(name).write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
    return name


def answers(predictions):
    names = "prediction", "probabilities", "outlier_score", "granule"
    return [[prediction[name] for name in names] for prediction in predictions]


def test_tickets_label_exactly_the_readings_within_the_horizon():
    late = [one | {"time": one["time"] + 300 * HOUR} for one in READINGS[:100]]  # ends every wait
    tickets = [*TICKETS, TICKETS[0], {"machine": "M99", "failed_at": START + 50 * HOUR}]
    summary = run(READINGS + late, write_csv("tickets.csv", tickets), OF_TICKETS).summary
    failing = sum(is_failing(reading, TICKETS) for reading in READINGS)
    assert summary["classes"]["fail"] == summary["late_labels"]["joined"] == failing > 100
    assert summary["late_labels"]["duplicate"] == 7
    assert summary["label_file"] == {
        "name": "tickets.csv",
        "labels": len(tickets),
        "orphans": 1,
        "median_delay": None,
        "suggested_wait": "12h",
    }


def test_each_label_comes_at_its_own_time_whatever_the_format_and_the_order():
    timed = [
        (
            e["at"],
            0,
            {"id": e["ref"], "ts": e["at"], "features": {n: e[n] for n in ("amount", "shop")}},
        )
        for e in PAYMENTS
    ] + [(o["known_at"], 1, {"id": o["payment"], "label": o["outcome"]}) for o in OUTCOMES]
    merged = write_lines("events.jsonl", [row for *_, row in sorted(timed, key=lambda t: t[:2])])
    # With no default, a label is learned the moment that it comes.
    settings = OF_PAYMENTS | {"labels": {}}
    expected = granulo.backtest(merged, predictions=True).predictions

    frame = pd.DataFrame(OUTCOMES)
    frame.to_parquet("labels.parquet")
    frame.to_excel("labels.xlsx", index=False)
    frame.to_csv("labels.csv.gz", sep=";", date_format="%d/%m/%Y %H:%M:%S")
    columns = [{"name": name, "type": "string"} for name in frame]
    with Path("labels.avro").open("wb") as file:
        schema = {"type": "record", "name": "label", "fields": columns}
        fastavro.writer(file, schema, frame.astype(str).to_dict("records"))
    write_lines("labels.jsonl", OUTCOMES)
    names = (f"labels.{kind}" for kind in ("parquet", "xlsx", "csv.gz", "avro", "jsonl"))
    for labels in frame, *names:
        assert run(PAYMENTS, labels, settings).predictions == expected
    from_json = run(write_lines("events.jsonl", PAYMENTS), "labels.jsonl", settings)
    assert from_json.predictions == expected


def test_the_summary_tells_of_orphans_delays_and_unknown_outcomes(capsys):
    result = run(PAYMENTS, write_csv("outcomes.csv", OUTCOMES), OF_PAYMENTS)
    summary = result.summary
    settled = PAYMENTS[: len(PAYMENTS) - summary["late_labels"]["waiting"]]
    share = sum(event["amount"] > 97 for event in settled) / len(settled)
    assert summary["unknown_share"] == pytest.approx(share)
    print_summary(summary)
    for text in " ".join(capsys.readouterr().out.split()), result.report():
        assert f"Of {len(OUTCOMES)} labels in outcomes.csv, 1 found no event" in text
        assert "That suggests labels.wait=31h" in text
        assert f"{share:.1%} of the outcomes are unknown" in text


def test_a_limit_leaves_out_the_labels_that_come_after_it():
    summary = run(PAYMENTS, pd.DataFrame(OUTCOMES), OF_PAYMENTS, limit=300).summary
    known = sum(label["known_at"] < PAYMENTS[299]["at"] for label in OUTCOMES)
    assert (summary["label_file"]["labels"], summary["label_file"]["orphans"]) == (known, 1)


@pytest.mark.parametrize("delay", [None, 50])
def test_labels_with_no_time_come_with_their_events(delay, caplog):
    events = pd.DataFrame({"id": range(300), "size": [n * 37 % 101 for n in range(300)]})
    whole = events.assign(label=events["size"] > 50)
    labels = pd.concat([whole.assign(label=False)[:9], whole[::-1]])[["id", "label"]]
    apart = granulo.backtest(events, labels=labels, delay_labels=delay, predictions=True)
    joined = granulo.backtest(whole, delay_labels=delay, predictions=True)
    assert apart.predictions == joined.predictions
    assert apart.model.predict_one({"size": 99}) is True
    assert ("flatters the scores" in caplog.text) == (delay is None)


def test_a_list_of_ids_is_enough_where_all_have_one_class():
    Path("ids.csv").write_text("payment id\np3\np5\npayment id\np8\n")
    own = {"label_fields": {"id": "payment id", "class": "fraud"}}
    summary = run(PAYMENTS, "ids.csv", OF_PAYMENTS | own).summary
    assert (summary["classes"]["fraud"], summary["label_file"]["orphans"]) == (3, 0)


def test_an_id_that_was_written_with_a_point_finds_its_event():
    Path("labels.csv").write_text("id,label\n7.0,a\n12.0,b\n")
    events = pd.DataFrame({"id": range(30), "size": [n * 7 % 11 for n in range(30)]})
    assert granulo.backtest(events, labels="labels.csv").summary["classes"] == {"a": 1, "b": 1}


def test_a_label_that_cannot_be_used_is_rejected_with_its_line(caplog):
    first = OUTCOMES[0]
    rows = [*OUTCOMES, first | {"known_at": "soon"}, first | {"outcome": None}]
    for name, start in (write_csv("bad.csv", rows), 2), (write_lines("bad.jsonl", rows), 1):
        assert run(PAYMENTS[:50], name, OF_PAYMENTS).summary["rejected"] == 2
        line = len(OUTCOMES) + start
        assert f"{line} was rejected: in {name}, the label has no time that" in caplog.text
        assert f"{line + 1} was rejected: in {name}, the " in caplog.text


def test_events_that_are_out_of_order_get_a_warning(caplog):
    by_machine = sorted(READINGS, key=lambda reading: reading["machine"])
    run(by_machine, pd.DataFrame(TICKETS), OF_TICKETS)
    assert "events is not in the order of time" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fields": {"ts": "at"}}, "no column of those. Name it in fields.id"),
        ({"fields": {"id": "order"}}, "fields.id: 'order' is not one column"),
        ({"label_fields": {"id": "payment"}}, "label_fields.label: .* label_fields.class"),
        ({"label_fields": {"class": "a"}}, "label_fields.id: 'ref' is not one column"),
        ({"shuffle": 1}, "can't be shuffled"),
        ({"delay_labels": 5}, "nor the labels delayed"),
        ({"no_label": True}, "goes with neither"),
    ],
)
def test_what_cannot_be_joined_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        run(PAYMENTS, pd.DataFrame(OUTCOMES), OF_PAYMENTS | change)


def test_tickets_need_the_times_of_the_events():
    with pytest.raises(ValueError, match="name theirs with --time"):
        run(READINGS, pd.DataFrame(TICKETS), OF_TICKETS, ignore="time")


def test_the_entity_of_a_ticket_may_be_the_stream():
    settings = OF_TICKETS | {"fields": {"stream": "machine", "ts": "time"}}
    readings, tickets = factory(100, machines=3)
    summary = run(readings, pd.DataFrame(tickets), settings).summary
    assert (summary["streams"], summary["features"]) == (3, ["temp", "vibration"])
    assert summary["classes"]["fail"] == sum(is_failing(one, tickets) for one in readings)


def test_fields_names_columns_as_it_names_paths_and_a_flag_wins():
    rows = [
        {"verdict": "ab"[e["amount"] > 50], "old": "a", "made": START, **e, "more": "xy"[n % 2]}
        for n, e in enumerate(PAYMENTS[:300])
    ]
    fields = {"id": "ref", "ts": "at", "label": "verdict", "incumbent": "old"}
    fields |= {"features": ["amount", "shop", "note"], "ignore": ["note"]}
    table, records = (
        granulo.backtest(name, fields=fields, predictions=True)
        for name in (write_csv("t.csv", rows), write_lines("t.jsonl", rows))
    )
    assert table.predictions == records.predictions
    assert table.summary == records.summary
    flagged = granulo.backtest("t.csv", fields=fields | {"features": ["*"]}, label="more").summary
    assert (set(flagged["classes"]), flagged["features"]) == ({"x", "y"}, ["amount", "shop"])


def test_a_table_with_no_label_gives_outliers_and_drift(capsys, caplog):
    chance = random.Random(3)
    sizes = [chance.gauss(6 * (n > 2000) + 50 * (n == 900), 1) for n in range(3500)]
    write_csv("t.csv", [{"a": size, "b": chance.random()} for size in sizes])
    with pytest.raises(ValueError, match="add --no-label or --labels FILE"):
        granulo.backtest("t.csv")
    result = granulo.backtest("t.csv", no_label=True, labels={"default": "ok"}, predictions=True)
    assert result.predictions[900]["outlier"]
    assert 2000 < result.summary["input_drifts"][0] < 3000
    assert result.summary["models"]["ensemble"]["estimated_accuracy"] is None
    print_summary(result.summary)
    printed, page = capsys.readouterr().out, result.report()
    assert "The inputs drifted at event 2," in printed
    assert "outliers" in printed
    assert "estimated" not in printed
    assert "The inputs changed" in page
    assert "Accuracy" not in page
    assert not caplog.text


def test_produce_sends_tickets_where_a_worker_with_the_same_settings_reads_them(deployment):
    Path("granulo.toml").write_text(TICKET_SETTINGS + 'fields.ts = "time"')
    files = write_csv("r.csv", READINGS), "--labels", write_csv("t.csv", TICKETS)
    worker = deployment.worker("--set=topics.partitions=1")
    deployment.run("produce", *files, "--streams=2", "--stream=r", "--set=topics.partitions=1")
    expected = answers(backtest_predictions(*files))
    published = deployment.outputs("predictions", 2 * len(READINGS))
    worker.stop()
    for stream in "r-1", "r-2":
        assert answers(one for one in published if one["stream"] == stream) == expected
    assert ["fail"] in [answer[:1] for answer in expected]


def test_a_backtest_of_two_files_equals_a_worker_on_two_topics_and_one_fed_by_produce(deployment):
    Path("granulo.toml").write_text(BY_ID)
    producer, flags = deployment.producer(), []
    for role, rows, time in ("sources", PAYMENTS, "at"), ("labels", OUTCOMES, "known_at"):
        deployment.create_topic(topic := f"{deployment.prefix}.{role}", **{"retention.ms": "-1"})
        flags.append(f"--set=topics.{role}={topic}")
        for row in sorted(rows, key=lambda row, time=time: row[time]):
            sent_at = round(1000 * row[time].replace(tzinfo=UTC).timestamp())
            producer.send(topic, orjson.dumps(row), timestamp_ms=sent_at)
    producer.flush()
    worker = deployment.worker(*flags)
    files = write_csv("p.csv", PAYMENTS), "--labels", write_csv("o.csv", OUTCOMES)
    expected = backtest_predictions(*files)
    deployment.run("produce", *files, "--stream=sent", "--speed=1e9", *flags)
    published = deployment.outputs("predictions", 2 * len(PAYMENTS))
    worker.stop()
    places = dict.fromkeys(("stream", "partition", "offset", "source"))
    for stream in deployment.prefix, "sent":
        own = [one | places for one in published if one["stream"] == stream]
        assert own == [one | places for one in expected]
    assert {"ok", "fraud"} <= {one["prediction"] for one in expected}


@pytest.mark.slow
def test_an_output_cannot_replace_the_labels():
    files = write_csv("r.csv", READINGS), "--labels", write_csv("t.csv", TICKETS)
    assert "file of their own" in command("backtest", *files, "--save", "t.csv", fails=True).stderr
