"""What a backtest tells a fraud team about its settings."""

import csv
import random
import re
from datetime import datetime, timedelta
from pathlib import Path

import orjson
import pytest

from tests.support.processing import payments
from tests.support.tools import granulo

pytestmark = pytest.mark.slow

EVENTS = payments(9000)


@pytest.fixture(autouse=True)
def payments_file():
    chance = random.Random(0)
    with Path("payments.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "time", "amount", "merchant", "old_score", "label"])
        for event in EVENTS:
            amount, merchant, _ = event["features"].values()
            time = datetime(2026, 1, 1) + timedelta(minutes=30 * event["id"])
            old_score = round((0.6 if amount > 150 else 0.03) + 0.02 * chance.random(), 3)
            writer.writerow([event["id"], time, amount, merchant, old_score, event["label"]])


def test_the_summary_has_the_incumbent_and_the_budget_for_a_month():
    Path("granulo.toml").write_text(
        'labels = {wait = "30d", default = "ok"}\nfields.incumbent_class = "fraud"'
    )
    flags = "--incumbent", "old_score", "--only-labels", "fraud", "--delay-labels", "1d..30d"
    result = granulo("backtest", "payments.csv", *flags, "--report", "report.html")
    assert "Warning" not in result.stderr
    assert re.search(r"^incumbent +9\d\.\d%", result.stdout, re.MULTILINE)
    assert "took 30 days, this traffic would need budgets.waiting_events=1_600" in result.stdout
    assert all(
        text in Path("report.html").read_text() for text in ("incumbent", "estimated without")
    )


def test_without_the_settings_it_says_which_are_missing():
    result = granulo(
        "backtest", "payments.csv", "--only-labels", "fraud", "--delay-labels", 9, "--limit", 2000
    )
    assert result.stderr.count("labels.default") == 1


def test_a_short_budget_is_named_with_the_size_that_would_do():
    flags = "--delay-labels", 1000, "--set", "budgets.waiting_events=250", "--json"
    result = granulo("backtest", "payments.csv", *flags)
    summary = orjson.loads(result.stdout)
    assert summary["thinned_events"] == pytest.approx(0.75 * len(EVENTS), rel=0.02)
    assert re.search(r"budgets.waiting_events=1_[12]00 ", result.stderr)
    assert summary["models"]["ensemble"]["beats_majority"]
