import os
import re

import pytest

from tests.support.tools import granulo

pytestmark = pytest.mark.slow

TERMINAL = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}


def test_the_model_that_learns_overtakes_the_frozen_one_when_the_fraud_changes():
    output = granulo("demo", "--limit", 70_000).stdout
    days = re.findall(r"^day +(\d+) .* Granulo ([\d.]+), frozen ([\d.]+)$", output, re.M)
    assert [int(day) for day, *_ in days] == [5, 10, 15, 20, 25, 30, 35]
    assert all(learning == frozen for _, learning, frozen in days[:3])
    learning, frozen = re.findall(r"21 to 35 +crooked merchants +([\d.]+) +([\d.]+)", output)[0]
    assert float(learning) > float(frozen) + 0.05
    assert "each card and each merchant" in output
    assert "\x1b" not in output


def test_in_a_terminal_it_draws_both_models_within_80_columns():
    output = granulo("demo", "--limit", 42_000, "--rate", 10**6, env=TERMINAL).stdout
    last = re.sub(r"\x1b\[[\d;?]*\w", "", output.rpartition("Generated")[2]).splitlines()
    assert last[2:3] == [""]  # the story's two lines were not wrapped
    assert last[3].startswith("Day 21.")
    assert all(glyph in "".join(last[4:]) for glyph in "●○┊")


def test_a_run_too_short_to_compare_says_so():
    assert "the two are still alike" in granulo("demo", "--limit", 1).stdout


def test_a_chosen_model_follows_two_classes_with_no_false_alarm():
    output = granulo("demo", "--model", "ensemble").stdout
    accuracies = [
        float(share) for share in re.findall(r"^events .* accuracy +([\d.]+)%", output, re.M)
    ]
    assert len(accuracies) == 12
    assert min(accuracies) > 90
    assert "6,000 events" in output
    assert "False alarms: 0." in output
    assert "\x1b" not in output


def test_in_a_terminal_it_draws_a_chosen_models_granules():
    flags = "--model", "egnn", "--limit", 1000, "--rate", 6000
    output = granulo("demo", *flags, env=TERMINAL).stdout
    assert all(part in output for part in ("granules", "outliers", "•", "+", "1,000 events"))
    assert output.count("╭") > 4  # more than the frames' own corners
