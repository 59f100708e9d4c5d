"""Which kernels a command loads."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# It runs a command, and then prints the entries that have no machine code.
PROGRAM = """
import functools, importlib, inspect, pkgutil, sys
from granulo.cli.main import granulo as command

command(sys.argv[1:], standalone_mode=False)
for package in ("granulo.models", "granulo.pipeline", "granulo.producers"):
    for found in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        if "entry\\n" in open(found.module_finder.find_spec(found.name).origin).read():
            module = importlib.import_module(found.name)
            for _, own in inspect.getmembers(module, lambda own: type(own) is functools.partial):
                if getattr(own.func, "__name__", "") == "first_call":
                    print(f"{own.__module__.rpartition('.')[2]}.{own.__name__}", file=sys.stderr)
"""


def not_loaded(*arguments):
    command = sys.executable, "-c", PROGRAM, *arguments
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


def test_compile_leaves_no_kernel_for_later():
    assert not_loaded("compile") == set()


def test_a_backtest_loads_only_the_kernels_that_it_reaches():
    spared = {"admission.knows", "entries._write", "predictions._write", "copies._wrap"}
    assert not_loaded("backtest", "synthetic:sea", "--limit", "100") >= spared
