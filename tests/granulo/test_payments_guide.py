"""docs/payments.md, followed as a reader would."""

import csv
import os
import random
import re
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import orjson
import pytest

from tests.support.processing import payments
from tests.support.tools import GRANULO, ROOT, granulo, json_lines

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/payments.md").read_text()
EVENTS = payments(9000)


@pytest.fixture(autouse=True)
def payments_file():
    chance = random.Random(0)
    with Path("payments.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(re.search(r"```csv\n(.*)", PAGE)[1].split(","))
        for event in EVENTS:
            amount, merchant, _ = event["features"].values()
            time = datetime(2026, 1, 1) + timedelta(minutes=30 * event["id"])
            old_score = round((0.6 if amount > 150 else 0.03) + 0.02 * chance.random(), 3)
            writer.writerow([event["id"], time, amount, merchant, old_score, event["label"]])


def test_its_commands_lead_to_a_threshold_that_catches_the_fraud():
    env = os.environ | {"PATH": f"{GRANULO[0].parent}:{os.environ['PATH']}"}
    printed = []
    for language, block in re.findall(r"```(sh|toml)\n(.*?)```", PAGE, re.DOTALL):
        if language == "toml":
            with Path("granulo.toml").open("a") as file:
                file.write(block)
        elif "granulo worker" not in block:
            done = subprocess.run(["sh", "-ec", block], env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert "Warning" not in done.stderr
            printed.append(done.stdout)
    assert re.search(r"^incumbent +9\d\.\d%", printed[0], re.MULTILINE)
    assert "To wait 30 days, this traffic needs budgets.waiting_events=1_600" in printed[0]
    assert all(
        text in Path("report.html").read_text() for text in ("incumbent", "estimated without")
    )
    predictions = json_lines(Path("predictions.jsonl").read_text())[4000:]
    flagged = [
        e["label"]
        for p, e in zip(predictions, EVENTS[4000:], strict=True)
        if p["prediction"] == "fraud"
    ]
    assert flagged.count("fraud") > 0.75 * sum(e["label"] == "fraud" for e in EVENTS[4000:])
    assert flagged.count("fraud") > 0.5 * len(flagged)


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
