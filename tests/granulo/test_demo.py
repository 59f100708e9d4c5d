import os
import re

import pytest

from tests.support.tools import granulo

pytestmark = pytest.mark.slow


def test_in_a_pipe_it_prints_plain_lines_and_a_summary():
    output = granulo("demo").stdout
    accuracies = [
        float(share) for share in re.findall(r"^events .* accuracy +([\d.]+)%", output, re.M)
    ]
    assert len(accuracies) == 12
    assert min(accuracies) > 90
    assert "6,000 events" in output
    assert "\x1b" not in output


def test_in_a_terminal_it_draws_the_granules():
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    output = granulo("demo", "--limit", 1000, "--rate", 6000, env=terminal).stdout
    assert all(part in output for part in ("granules", "outliers", "•", "+", "1,000 events"))
    assert output.count("╭") > 4  # more than the frames' own corners
