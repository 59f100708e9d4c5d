"""The programs that tests run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

ROOT = Path(__file__).parents[2]
GRANULO = [Path(sys.executable).with_name("granulo")]


def require(*programs, because):
    if missing := [program for program in programs if not shutil.which(program)]:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"NOT TESTED: {' and '.join(missing)} not found on PATH; {because}")


def granulo(*arguments, fails=False, **options):
    command = [*GRANULO, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert (result.returncode != 0) == fails, result.stderr
    return result


def json_lines(text):
    return [orjson.loads(line) for line in text.splitlines()]


def backtest_predictions(*arguments):
    return json_lines(granulo("backtest", *arguments, "--predictions", "-").stdout)


def make_certificate(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (folder / f"{name}.both").write_text(key.read_text() + certificate.read_text())
