"""docs/machines.md, followed as a reader would."""

import html
import os
import re
import shlex
import subprocess
from pathlib import Path

from tests.support.machines import HOUR, START, factory, is_failing, write_csv
from tests.support.tools import GRANULO, ROOT, json_lines

PAGE = (ROOT / "docs/machines.md").read_text()


def test_its_commands_lead_to_an_alert_before_each_failure(deployment, monkeypatch):
    readings, tickets = factory(500)
    today = START + 400 * HOUR
    for name, rows, time in ("readings", readings, "time"), ("tickets", tickets, "failed_at"):
        assert f"```csv\n{','.join(rows[0])}\n" in PAGE
        write_csv(f"{name}.csv", [row for row in rows if row[time] < today])
        write_csv(f"new-{name}.csv", [row for row in rows if row[time] >= today])
    new = [reading for reading in readings if reading["time"] >= today]
    monkeypatch.setenv("PATH", f"{GRANULO[0].parent}:{os.environ['PATH']}")
    monkeypatch.setenv("GRANULO_BROKER", deployment.broker)
    monkeypatch.setenv("GRANULO_PREFIX", deployment.prefix)

    printed = []
    for language, block in re.findall(r"```(sh|toml)\n(.*?)```", PAGE, re.DOTALL):
        if language == "toml":
            with Path("granulo.toml").open("a") as file:
                file.write(block)
        elif block.startswith("granulo worker"):
            worker = deployment.worker(*shlex.split(block)[2:])
        else:
            if block.startswith("granulo tail"):
                deployment.outputs("predictions", len(new))
            done = subprocess.run(["sh", "-ec", block], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert "Warning" not in done.stderr
            printed.append(done.stdout)
    worker.stop()

    assert "No event had a label" in printed[0]
    assert "0 found no event" in printed[1]
    assert "Thresholds for class 'fail'" in html.unescape(Path("report.html").read_text())
    assert "THEN fail" in printed[2]
    flagged = [new[int(alert["id"]) - 1] for alert in json_lines(printed[-1])]
    assert sum(is_failing(reading, tickets) for reading in flagged) > 0.8 * len(flagged)
    for ticket in (ticket for ticket in tickets if ticket["failed_at"] >= today):
        assert any(is_failing(reading, [ticket]) for reading in flagged)
