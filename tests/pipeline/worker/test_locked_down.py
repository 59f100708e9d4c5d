"""A worker as a pod would run it, in namespaces of its own."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from granulo.models.runtime.kernel_cache import cache_folder
from harness.processes import free_port, running, wait_for
from tests.support.deployment import QUICK, Worker, http_get
from tests.support.processing import as_bytes, two_classes
from tests.support.tools import GRANULO

# Every mount becomes read-only in this namespace alone. The one capability lets the user read a
# Python that is installed in root's home.
LOCK_DOWN = """
for mount in $(findmnt --list --noheadings --output TARGET); do
  mount -o remount,bind,ro "$mount" 2>/dev/null
done
mount -t tmpfs -o mode=1777,size=$ROOM tmpfs "$TMPDIR" || exit 9
exec setpriv --reuid 10001 --regid 10001 --clear-groups \
  --inh-caps -all,+dac_read_search --ambient-caps +dac_read_search "$@"
"""
POD = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-c", LOCK_DOWN, "sh"]


@pytest.fixture
def pod(tmp_path):
    """The variables to run POD with."""
    (temporary := tmp_path / "tmp").mkdir()
    own = {"TMPDIR": str(temporary), "HOME": "/nonexistent", "ROOM": "64m"}
    variables = os.environ | own | {"NUMBA_CACHE_DIR": str(cache_folder().parent)}
    if sys.platform != "linux" or os.getuid() or subprocess.call([*POD, "true"], env=variables):
        pytest.skip("NOT TESTED: it takes root, and the right to make namespaces")
    return variables


def process_1(launcher):
    (process,) = psutil.Process(launcher.pid).children()
    assert Path(f"/proc/{process.pid}/status").read_text().split("NSpid:")[1].split()[1] == "1"
    return process


def test_it_runs_as_nobody_with_all_but_one_folder_read_only(deployment, pod, tmp_path):
    deployment.create_topic(deployment.events)
    deployment.send(map(as_bytes, two_classes(700)))
    port, log = free_port(), tmp_path / "pod.log"
    command = [*POD, *GRANULO, "worker", f"--metrics-port={port}", *QUICK, *deployment.flags]
    with running(command, log, env=pod) as launcher:
        Worker(launcher, port, log).reaches("granulo_events_total", 700)
        process = process_1(launcher)
        mounts = map(str.split, Path(f"/proc/{process.pid}/mounts").read_text().splitlines())
        visible = {mount[1]: mount[3] for mount in mounts}
        assert [path for path, flags in visible.items() if flags[:2] == "rw"] == [pod["TMPDIR"]]
        assert process.uids().effective == 10001
        process.terminate()
        assert launcher.wait(30) == 0
    assert "Stopped, with everything stored" in log.read_text()
    assert "Compiling" not in log.read_text()


def test_with_a_full_cache_it_is_healthy_while_it_compiles_and_obeys_sigterm(
    deployment, pod, tmp_path
):
    port, log = free_port(), tmp_path / "pod.log"
    command = [*POD, *GRANULO, "worker", f"--metrics-port={port}", *deployment.flags]
    with running(
        command, log, env=pod | {"NUMBA_CACHE_DIR": pod["TMPDIR"], "ROOM": "4k"}
    ) as launcher:
        wait_for(lambda: "No space left" in log.read_text(), "the cache to fill")
        assert http_get(f"http://127.0.0.1:{port}/healthz")
        assert not http_get(f"http://127.0.0.1:{port}/readyz")
        process_1(launcher).terminate()
        assert launcher.wait(30) == 0
    assert "Traceback" not in log.read_text()


@pytest.mark.slow
def test_sigterm_is_obeyed_while_kafka_does_not_answer(pod, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        command = [*POD, *GRANULO, "worker", f"--broker=127.0.0.1:{silent.getsockname()[1]}"]
        with running(command, tmp_path / "pod.log", env=pod) as launcher, silent.accept()[0]:
            process_1(launcher).terminate()
            assert launcher.wait(30) == 0
