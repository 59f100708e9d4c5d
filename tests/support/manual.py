"""Following a page of the manual, as a reader would."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from harness.processes import free_port
from tests.support.tools import GRANULO, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
KAFKA, OTHER_PORTS = "9092", ("8180", "9090", "9108")
END_OF_BLOCK = "=== end of block ==="


def blocks(page, *languages):
    found = CODE_BLOCK.findall((ROOT / page).read_text())
    return [(language, code) for language, code in found if language in languages]


def follow(page):
    """Run its `sh` blocks in one shell, adding each `toml` block to granulo.toml on the way.

    The current folder stands in for a fresh clone, and free ports for the usual ones. It returns
    what each `sh` block printed.
    """
    for folder in "docs", "grafana", "scripts":
        Path(folder).symlink_to(ROOT / folder)
    ports = {usual: str(free_port()) for usual in (KAFKA, *OTHER_PORTS)}
    script = "".join(
        f"cat >> granulo.toml <<'TOML'\n{code}TOML\n"
        if language == "toml"
        else f"{code}echo '{END_OF_BLOCK}'\n"
        for language, code in blocks(page, "sh", "toml")
    )
    script = re.sub("|".join(ports), lambda usual: ports[usual[0]], script)
    environment = os.environ | {
        "PATH": f"{GRANULO[0].parent}:{os.environ['PATH']}",
        "GRANULO_BROKER": f"localhost:{ports[KAFKA]}",
        "GRANULO_SERVE__PORT": ports["8180"],
    }
    printed, errors = Path("printed.txt"), Path("errors.txt")
    with printed.open("w") as stdout, errors.open("w") as stderr:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            env=environment,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        assert shell.wait(380) == 0, errors.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert "Warning" not in errors.read_text()
    return printed.read_text().split(f"{END_OF_BLOCK}\n")[:-1]
