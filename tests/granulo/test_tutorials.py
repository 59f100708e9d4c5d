"""Each tutorial's commands, as its page gives them, lead to what the page says."""

import csv
import html
import re
from datetime import datetime, timedelta
from pathlib import Path

import orjson
import pytest

from tests.support.manual import blocks, follow
from tests.support.tools import json_lines, require

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("README.md", r"^IF temp is above \d.* THEN fault"),
        (
            "docs/tutorials/python.md",
            r"^(9\d|100)% .*\nreturned .*\[{'feature': 'price'.*\n"
            r"IF product is shoes AND price is above 100 THEN returned(?s:.*)^kept$",
        ),
        ("docs/reference/python.md", r"\A\Z"),  # its examples make their own assertions
    ],
)
def test_the_python_examples_run(page, expected, capsys):
    names = {}
    for _, code in blocks(page, "python"):
        exec(code, names)
    assert "granulo" in names
    assert re.search(expected, capsys.readouterr().out, re.MULTILINE)


def test_payments_beats_the_old_model_and_flags_a_large_amount():
    require("curl", because="the tutorial uses it")
    _, summary, rules, answer = follow("docs/tutorials/payments.md")

    ours, theirs = (
        float(re.search(rf"^{model} +(0\.\d+)", summary, re.MULTILINE)[1])
        for model in ("ensemble", "incumbent")
    )
    assert ours > theirs + 0.2
    assert "0 found no event" in summary
    report = html.unescape(Path("try-payments/report.html").read_text())
    assert all("Thresholds for class 'fraud'" in text for text in (summary, report))
    assert re.search(r"^IF .*this card's usual.* THEN fraud", rules, re.MULTILINE)
    assert re.search(r"^IF .*gift-cards.* THEN fraud", rules, re.MULTILINE)
    assert orjson.loads(answer)["prediction"] == "fraud"
    assert "amount" in orjson.loads(answer)["reasons"][0]["feature"]


@pytest.mark.kafka
def test_machines_warns_before_each_failure():
    require("java", "mvn", because="the tutorial starts its own Kafka")
    _, unlabelled, labelled, *_ = follow("docs/tutorials/machines.md")

    assert unlabelled.splitlines()[-1].startswith("Histories in use: machine.")
    assert all(text in labelled for text in ("0 found no event", "THEN fail"))
    folder = Path("try-machines")
    readings, tickets = (
        list(csv.DictReader((folder / f"new-{name}.csv").read_text().splitlines()))
        for name in ("readings", "tickets")
    )
    flagged = {warning["id"] for warning in json_lines((folder / "warnings.jsonl").read_text())}

    def labels(ticket, reading):
        ahead = datetime.fromisoformat(ticket["failed_at"]) - datetime.fromisoformat(
            reading["time"]
        )
        return ticket["machine"] == reading["machine"] and 0 <= ahead / timedelta(hours=12) <= 1

    before_failures = [{r["id"] for r in readings if labels(ticket, r)} for ticket in tickets]
    assert all(ids & flagged for ids in before_failures)
    assert len(flagged & set().union(*before_failures)) > 0.8 * len(flagged)


@pytest.mark.kafka
def test_a_first_worker_reports_its_drift_and_recovers():
    require("java", "mvn", "prometheus", "curl", because="the tutorial starts them")
    _, predictions, alerts, answer, _ = follow("docs/tutorials/first-worker.md")

    assert orjson.loads(predictions.splitlines()[-1])["offset"] == 3999
    assert any(2500 < alert["event"] < 2600 for alert in json_lines(alerts))
    accuracy = {
        series["metric"]["model"]: float(series["value"][1])
        for series in orjson.loads(answer)["data"]["result"]
    }
    assert accuracy.pop("ensemble") > max(accuracy.values()) + 0.3
    assert accuracy.keys() == {"majority", "no_change"}
